# One image for the coordinator, the workers and the migration. With other EXTRAS, it is a site's agent.
#   docker build -t fedmill .
#   docker build -t fedmill:cuda --build-arg DEVICE=cuda .
FROM python:3.11-slim-bookworm AS build
ARG DEVICE=cpu
ENV PATH=/opt/fedmill/bin:$PATH \
    PIP_CONSTRAINT=/src/constraints.txt \
    PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
RUN python -m venv /opt/fedmill

# Only a GPU needs torch. It is most of that image, so it has a layer that outlasts changes to the source. The build
# that pip finds carries the CUDA libraries, and needs only the host's driver. The versions are in PIP_CONSTRAINT.
COPY constraints.txt ./
# hadolint ignore=DL3013
RUN case "$DEVICE" in \
      cpu) ;; \
      cuda) pip install --no-cache-dir torch ;; \
      *) echo "DEVICE must be cpu or cuda; it is $DEVICE" >&2; exit 1 ;; \
    esac

COPY pyproject.toml README.md ./
COPY client_sdk client_sdk
COPY services services
COPY migrations migrations
ARG EXTRAS=server-cpu
# hadolint ignore=DL3013
RUN pip install --no-cache-dir ".[$EXTRAS]"


FROM python:3.11-slim-bookworm
RUN groupadd --gid 10001 fedmill \
    && useradd --uid 10001 --gid 10001 --no-create-home --home-dir /tmp fedmill \
    && install -d -o fedmill -g fedmill /data /var/lib/fedmill
COPY --from=build /opt/fedmill /opt/fedmill
# Only /data, an agent's /var/lib/fedmill and /tmp are written to, so the root file system can be read-only.
ENV PATH=/opt/fedmill/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    FEDMILL_DATA_DIR=/data \
    NUMBA_CACHE_DIR=/data/kernels
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["fedmill"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8000"]
