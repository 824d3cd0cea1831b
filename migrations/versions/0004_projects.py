"""Projects, and the project of each run, token and event."""

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    pass
