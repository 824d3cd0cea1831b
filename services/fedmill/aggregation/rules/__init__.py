"""The rules that a spec's ``aggregator`` can name."""

from fedmill.aggregation.components import Catalog
from fedmill.aggregation.rules.base import Rule
from fedmill.aggregation.rules.geometric_median import GeometricMedian
from fedmill.aggregation.rules.krum import Bulyan, Krum
from fedmill.aggregation.rules.linear import Mean, Sum
from fedmill.aggregation.rules.ranked import Median, TrimmedMean

RULES = Catalog(
    "aggregator", "fedmill.aggregators", Rule, (Mean, Sum, Median, TrimmedMean, Krum, Bulyan, GeometricMedian)
)
