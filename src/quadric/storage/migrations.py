"""Records of each older format version, as those of the next."""

from quadric.saved import Record


def from_version_1(old: Record) -> Record:
    """Version 1 had one type for classifiers and detectors, with the parameters of all."""
    if not isinstance(old.get("type"), str):
        groups = [[key, from_version_1(each)] for key, each in old.items()]
        return {"type": "Groups", "groups": groups}
    if old["type"] == "Moments":
        return old | {"moments": old["moments"] and _moments(old["moments"])}
    if old["type"] != "Classifier":
        return old
    settings, moments, calibration = old["settings"], _moments(old["moments"]), old["calibration"]
    schema = {"width": moments["mean"].shape[1], "names": old["names"], "target": old["target"]}
    shared = {
        "schema": schema | {"categories": [], "group": None},
        "level_counts": [],
        "categorical": None,
        "moments": moments,
        "forgetting": settings["forgetting"],
        "calibration": _calibration(calibration, moments),
        "robust": settings["kind"] == "detector",
        "remarks": old["remarks"],
    }
    if settings["kind"] == "detector":
        return {"type": "Detector", "alpha": settings["alpha"]} | shared
    # A family reads its own fields, and passes over the others'.
    family = settings | {"name": settings["kind"], "blend": old["blend"], "loss": old["lessons"]}
    decisions = {field: settings[field] for field in ("priors", "costs", "reject")}
    # Version 1 gave rejected rows the word among labels of any type.
    decisions["undecided"] = "undecided" if settings["reject"] else None
    return {"type": "Classifier", "family": family} | decisions | shared


def _calibration(old: Record | None, moments: Record) -> Record:
    """Version 1 kept no held-out scores, only a law where there was no exact one."""
    inherited = old and {"roots": old["distances"], "minus_log_p": old["surprises"]}
    scores = {"shared": None, "own": None, "covered": moments["count"]}
    return scores | {"unscored": True, "inherited": inherited}


def _moments(old: Record) -> Record:
    return old | {"structure": old["form"], "hash_sums": old["marks"], "error_bound": old["noise"]}


MIGRATIONS = {1: from_version_1}
