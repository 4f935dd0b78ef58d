"""The largest model that quadric builds. Past these it refuses before allocating."""

from quadric.errors import InputError

MOST_CLASSES = 100_000
MOST_FEATURES = 16_384
MOST_WIDE_FEATURES = 4_000_000  # where no d × d matrix is needed
MOST_LEVELS = 100_000
MOST_BYTES = 6 * 2**30

_VECTORS_PER_CLASS = 5  # the mean, and what keeps merging and removal exact


def check_size(classes: int, features: int, most_features: int, scatter_cells: int) -> None:
    """Refuse statistics that are past a limit."""
    if classes > MOST_CLASSES:
        raise InputError(
            f"The target has {classes:,} distinct values, past the limit of {MOST_CLASSES:,} "
            "classes. Is it continuous, or an identifier?"
        )
    if features > most_features:
        raise InputError(
            f"{features:,} features are past this model's limit of {most_features:,}. "
            f"Naive Bayes and the nearest mean take {MOST_WIDE_FEATURES:,}, and so do the others "
            "with fewer rows than features."
        )
    size = 8 * (scatter_cells + _VECTORS_PER_CLASS * classes * features)
    if size > MOST_BYTES:
        matrices = scatter_cells > features * max(features, classes)
        way_out = "Use a linear or the default model" if matrices else "Use fewer of either"
        raise InputError(
            f"{classes:,} classes of {features:,} features need {size / 2**30:,.1f} GiB, past the "
            f"limit of {MOST_BYTES // 2**30} GiB. {way_out}, and check that the target is neither "
            "continuous nor an identifier."
        )


def check_levels(column: str, levels: int, classes: int) -> None:
    """Refuse a category whose counts are past a limit."""
    if levels > MOST_LEVELS or 8 * levels * classes > MOST_BYTES:
        raise InputError(
            f"The category in {column} has {levels:,} levels, past the limit of "
            f"{min(MOST_LEVELS, MOST_BYTES // 8 // classes):,}. If it names rows, leave it out."
        )
