"""A site's part in secure aggregation: its identity, its checks, its journal and the phases of a round."""
