# HTTP and safetensors in shell, for a model that is one vector of 64-bit integers named "counts".

# call METHOD ROUTE [CURL OPTIONS]. The token goes through a pipe, where `ps` does not show it.
call() {
    method=$1 route=$2
    shift 2
    printf 'Authorization: Bearer %s\n' "$FEDMILL_TOKEN" |
        curl --silent --show-error --retry 10 --retry-connrefused --header @- --request "$method" "$@" \
            "${FEDMILL_URL:-http://127.0.0.1:8000}/v1/$route"
}

# Writes a number as eight bytes, the lowest first.
int64() {
    for bits in 0 8 16 24 32 40 48 56; do
        printf '%b' "\\0$(printf %o $(($1 >> bits & 255)))"
    done
}

# pack NUMBER...: a safetensors file is the length of a JSON header, the header, and the values.
pack() {
    header="{\"counts\":{\"dtype\":\"I64\",\"shape\":[$#],\"data_offsets\":[0,$(($# * 8))]}}"
    int64 ${#header}
    printf %s "$header"
    for number; do int64 "$number"; done
}

# unpack FILE prints the values, one a line.
unpack() {
    od -A n -v -t d8 -j $((8 + $(od -A n -t d8 -N 8 "$1"))) "$1" | xargs -n 1
}
