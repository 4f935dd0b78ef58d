"""From moments to class densities, for each kind of model that needs only moments."""

from quadric.data.rows import Names
from quadric.estimation import diagonal
from quadric.estimation.evidence import auto_shrinkage
from quadric.estimation.regularised import Estimate, Regularisation, regularised
from quadric.estimation.scaled import ScaledMoments
from quadric.families import bayesian
from quadric.families.settings import Settings


def estimate(settings: Settings, pooled: ScaledMoments, names: Names = None) -> Estimate:
    """The class densities. For the default model, those under which EM fills its gaps."""
    match settings.kind:
        case "quadratic" | "linear" | "detector":
            pooling = 1.0 if settings.kind == "linear" else settings.pooling
            return regularised(pooled, pooling, settings.shrinkage, settings.divisor, names)
        case "naive":
            return diagonal.naive(pooled, names)
        case "nearest":
            return diagonal.nearest(pooled)
        case "bayes" if settings.prior is None:
            return bayesian.under_other_classes(pooled)
        case "bayes" if isinstance(settings.prior, str):
            return bayesian.under_reference(pooled, names)
        case "bayes":
            return bayesian.under_prior(pooled, settings.prior, names)
    pooling, borrowed = (1.0, 0) if pooled.moments.form == "shared" else (0.0, pooled.width + 1)
    shrinkage = max(auto_shrinkage(pooled), 1e-3)
    mixture = Regularisation.of(pooled, pooling, shrinkage, "unbiased", borrowed)
    return Estimate(mixture.gaussians(pooled), pooled.count, mixture)
