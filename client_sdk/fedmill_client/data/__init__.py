"""A site's own data, found and checked by the descriptor that a task carries."""

from fedmill_client.data.site_data import SiteData, Transform

__all__ = ["SiteData", "Transform"]
