"""The rules that a spec's ``aggregator`` can name."""

from fedmill.aggregation.method.components import Catalog
from fedmill.aggregation.method.rules.base import Rule
from fedmill.aggregation.method.rules.geometric_median import GeometricMedian
from fedmill.aggregation.method.rules.krum import Bulyan, Krum
from fedmill.aggregation.method.rules.linear import Mean, Sum
from fedmill.aggregation.method.rules.ranked import Median, TrimmedMean

RULES = Catalog(
    "aggregator", "fedmill.aggregators", Rule, (Mean, Sum, Median, TrimmedMean, Krum, Bulyan, GeometricMedian)
)
