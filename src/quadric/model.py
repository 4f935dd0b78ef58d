"""A fitted classifier: settings and moments, and what follows from them, on first need."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np

from quadric.data.batch import Batch
from quadric.data.labels import locate
from quadric.data.rows import Data, Names, Rows, as_rows, positions
from quadric.decide import typicality
from quadric.decide.boundary import Quadric
from quadric.decide.calibration import Calibration, calibrate, training_chances
from quadric.decide.decisions import UNDECIDED, class_costs, class_priors, position
from quadric.decide.projection import Projection, project
from quadric.decide.rule import Rule
from quadric.decide.typicality import Law
from quadric.densities import Densities
from quadric.errors import InputError, listed
from quadric.estimation.regularised import Estimate, columns_named
from quadric.estimation.scaled import ScaledMoments
from quadric.families.auto.blend import Blend, PastLoss, learn
from quadric.families.auto.members import Members, default_blend
from quadric.families.estimate import estimate
from quadric.families.settings import Settings
from quadric.fitting import em
from quadric.imputation import Imputation, impute
from quadric.lazy import cached
from quadric.moments import ClassMoments
from quadric.moments.removal import subtract
from quadric.moments.sample import Sample
from quadric.moments.statistics import Summary, check_target

_EM_TOLERANCE = 1e-7
_AUTO_EM_TOLERANCE = 1e-3  # its gaps are filled by a stand-in, so more digits would mean nothing
_FEW_DISTANCES = 30


@dataclass(frozen=True, eq=False)
class Classifier:
    """The model behind every estimator and command. Never changed in place.

    Attributes:
        sample: Some of the rows seen since the model was made or loaded.
        lessons: What rows that are no longer at hand said about the default model's blend.
        calibration: The same for typicality, where no exact law holds.
        blend: The default model's blend, if it is settled for these moments.
        remarks: Notes from the last pass over rows.
        target: The name of the column that held the labels.
    """

    settings: Settings
    moments: ClassMoments
    names: Names = None
    sample: Sample | None = None
    lessons: PastLoss | None = None
    calibration: Calibration | None = None
    blend: Blend | None = None
    remarks: tuple[str, ...] = ()
    target: str | None = None

    @classmethod
    def fit(
        cls,
        settings: Settings,
        fold: em.Fold,
        names: Names = None,
        *,
        hold: bool = True,
        sampled: bool = False,
        started: bool = False,
    ) -> Classifier:
        """A model of a source's rows, by EM if they have gaps.

        `hold` and `sampled` are `Summary.of`'s. A model that is only `started` may have one class.
        """
        settings.check()
        summary = fold(
            partial(Summary.of, settings=settings, hold=hold, sampled=sampled, vetted=not started)
        )
        model = cls._completed(summary, fold, names, one_step=False)
        moments = model.moments
        if not len(moments.labels):
            raise InputError(
                "There is nothing to fit: no row has a label and a weight above zero."
                if summary.unlabelled or len(summary.stretch.moments.labels)
                else "There is nothing to fit: there are no rows."
            )
        if not started and settings.kind != "detector":
            if len(moments.labels) == 1:
                raise InputError(
                    f'The target has only one class, "{moments.labels[0]}". A classifier needs two.'
                )
            check_target(
                moments.labels, np.inf if settings.fading < 1 else round(moments.rows.sum())
            )
        return model

    def learn(self, fold: em.Fold, *, hold: bool = True) -> Classifier:
        """The model with a source's rows added. Incomplete ones take one step of EM."""
        later = fold(partial(Summary.of, settings=self.settings, hold=hold))
        learned = self._completed(self._summary + later, fold, self.names, True, self.labels)
        lessons = self.lessons and self.lessons.faded(later.stretch.fading)
        return replace(learned, lessons=lessons, calibration=self.calibration, target=self.target)

    def merge(self, other: Classifier) -> Classifier:
        """The model of the rows of both, each at its present weight, with this one's settings."""
        if self.settings.kind != other.settings.kind:
            raise InputError(
                f"Cannot merge a {self.settings.kind} model with a {other.settings.kind} one."
            )
        other = other._with_columns(self.names, self.moments.width)
        both, ours, theirs = self._summary + other._summary, self.lessons, other.lessons
        calibrations = [each for each in (self.calibration, other.calibration) if each]
        return Classifier(
            self.settings,
            both.stretch.moments,
            self.names or other.names,
            both.sample,
            ours + theirs if ours and theirs else ours or theirs,
            max(calibrations, key=lambda each: each.rows, default=None),
            target=self.target or other.target,
        )

    def unlearn(self, batch: Batch) -> Classifier:
        """The model without these rows. A class that loses all of its rows is dropped."""
        if self.settings.fading < 1:
            raise InputError("Cannot unlearn under forgetting: the rows' weights have changed.")
        remedy = "What such a row added depended on the other rows. Fit again without it."
        rest = subtract(self.moments, batch.complete_moments(self.moments.form, remedy), self.names)
        if not rest.count.any():
            raise InputError("Cannot unlearn all of a model's rows.")
        moments = rest.only((rest.count > 0) | (self.moments.count == 0))
        sample = self.sample and self.sample.without(batch)
        return replace(self, moments=moments, sample=sample, blend=None, remarks=())

    def expecting(self, labels: np.ndarray) -> Classifier:
        """The model with these classes too, at probability 0 until they have rows."""
        if (locate(labels, self.labels) >= 0).all():
            return self
        moments = self.moments + ClassMoments.empty(labels, self.moments.width, self.moments.form)
        return replace(self, moments=moments, blend=None)

    def with_settings(self, settings: Settings) -> Classifier:
        """The model of the same rows under other settings. The default model keeps its blend."""
        blend = None
        if self.settings.kind == "auto":
            with suppress(InputError):  # the settings that are being replaced may be wrong
                blend = self.chosen_blend
        return replace(self, settings=settings, blend=blend)

    def without_rows(self) -> Classifier:
        """The same model with what it needs of its sample distilled, and the sample dropped."""
        if self.sample is None:
            return self
        blend, lessons = self.stacked if self.settings.kind == "auto" else (None, None)
        return replace(
            self, sample=None, lessons=lessons, calibration=self._calibrated, blend=blend
        )

    @property
    def labels(self) -> np.ndarray:
        """The classes, sorted."""
        return self.moments.labels

    def rows(self, X: Data) -> Rows:
        """`X` as rows of this model's columns."""
        return as_rows(X, self.names, self.moments.width)

    @cached
    def pooled(self) -> ScaledMoments:
        """The moments in scaled coordinates."""
        self.settings.check()
        return ScaledMoments(self.moments)

    @cached
    def priors(self) -> np.ndarray:
        """(K,). The nearest mean is so only under equal priors, which are its default."""
        priors = self.settings.priors
        priors = "equal" if priors is None and self.settings.kind == "nearest" else priors
        return class_priors(priors, self.labels, self.moments.count)

    @cached
    def estimate(self) -> Estimate:
        """The class densities of any but the default model."""
        return estimate(self.settings, self.pooled, self.names)

    @cached
    def members(self) -> Members:
        """The default model's members."""
        return Members(self.pooled)

    @cached
    def stacked(self) -> tuple[Blend, PastLoss | None]:
        """The default model's blend, and the lessons of all its rows so far."""
        cases = None
        if self.sample is not None:
            sample = self.among_classes(self.sample.batch)
            cases, _ = self.members.cases(
                sample.rows.array, sample.codes, sample.row_weights(), self.priors
            )
        elif self.blend is not None:
            return self.blend, self.lessons
        if cases is None and self.lessons is None:
            return default_blend(len(self.labels)), None
        blend, lessons = learn(
            cases, self.lessons, self.labels, self.members.usable, self.pooled.total
        )
        return self.blend or blend, lessons

    @property
    def chosen_blend(self) -> Blend:
        """The blend that the default model predicts with."""
        return self.blend or self.stacked[0]

    @cached
    def projection(self) -> Projection:
        """Fisher's discriminant coordinates; for a model that is not linear, the linear one's."""
        settings = self.settings
        shared = (
            self.estimate
            if settings.kind == "linear"
            else estimate(Settings("linear"), self.pooled)
        )
        most = max(1, min(len(self.labels) - 1, self.moments.width))
        if (settings.n_components or 0) > most:
            raise InputError(
                f"n_components is {settings.n_components}, but {len(self.labels)} classes in "
                f"{self.moments.width} features allow at most {most}."
            )
        return project(shared.gaussians, self.priors, settings.n_components or most)

    @cached
    def rule(self) -> Rule:
        """What predicts."""
        settings = self.settings
        costs = class_costs(settings.costs, self.labels)
        if settings.kind != "auto":
            return Rule(self.estimate.densities, self.priors, np.inf, costs, settings.reject)
        blend = self.chosen_blend
        densities = self.members.collapse(blend)
        return Rule(densities, self.priors, blend.tail, costs, settings.reject)

    @property
    def notes(self) -> list[str]:
        """What the user should know about the fit."""
        notes, live = list(self.remarks), self.pooled.live
        if (
            not live.all()
            and self.settings.kind != "detector"
            and self.settings.prior in (None, "reference")
        ):
            notes.append(
                f"Left out as constant: {columns_named(self.names, np.flatnonzero(~live))}."
            )
        if self.settings.kind in ("auto", "detector"):
            return notes
        return notes + list(self.estimate.notes)

    @cached
    def outcomes(self) -> np.ndarray:
        """What `Rule.choices` index: the labels, then "undecided" if there is a threshold."""
        if not self.settings.reject:
            return self.labels
        if UNDECIDED in self.labels.tolist():
            raise InputError(f'A class is called "{UNDECIDED}", so reject would be ambiguous.')
        text = self.labels.dtype.kind == "U"
        return np.append(self.labels if text else self.labels.astype(object), UNDECIDED)

    def boundary(self, first: Any, second: Any) -> Quadric:
        """The surface between two classes."""
        pair = position(first, self.labels), position(second, self.labels)
        return Quadric(self.rule, pair, self.labels, self.names)

    def impute(self, rows: Rows) -> Imputation:
        """Each gap's mean and standard deviation, given its row's observed cells."""
        if self.settings.kind in ("auto", "detector"):
            # The blend's precisions are tempered to classify well, not to describe the rows.
            densities = self.estimate.densities
        else:
            densities = self.rule.densities
        return impute(rows, densities, lambda block: self.rule.probabilities(as_rows(block)).T)

    @cached
    def laws(self) -> list[Law]:
        """The laws of the classes' squared distances."""
        settings = self.settings
        own = settings.kind != "linear" and settings.pooling < 1
        return typicality.laws(self._effective, own, self._calibrated)

    def typicality(self, rows: Rows, training: bool = False) -> np.ndarray:
        """Rows × classes: the chance that a row of that class lies farther out."""
        if training and len(self.labels) == 1 and self.laws[0].calibration:
            batch = self.among_classes(replace(Batch.of(rows), labels=self.labels))
            return training_chances(self.pooled, batch.aged(self.settings.fading))[:, None]
        chances = np.zeros((rows.length, len(self.labels)))
        for law in self.laws:
            p_values = law.training_p_values if training else law.p_values
            chances[:, law.classes] = p_values(*law.distances(rows))
        return chances

    def among_classes(self, batch: Batch) -> Batch:
        """A batch coded by this model's classes. Rows of any other get weight 0."""
        codes = locate(batch.labels, self.labels)[batch.codes]
        weights = batch.weights if codes.min(initial=0) >= 0 else batch.row_weights() * (codes >= 0)
        codes = np.maximum(codes, 0).astype(np.int16 if len(self.labels) < 2**15 else np.int32)
        return replace(batch, labels=self.labels, codes=codes, weights=weights)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds no rows either."""
        model = self.without_rows()
        return {field.name: getattr(model, field.name) for field in fields(model)}

    def __deepcopy__(self, memo: dict[int, Any]) -> Classifier:
        return self

    @property
    def _summary(self) -> Summary:
        return Summary(self.settings, em.Stretch(self.moments), self.sample)

    @cached
    def _effective(self) -> ScaledMoments:
        """`pooled`, counted as the equal-weight rows that would be as precise under forgetting."""
        fading, count = self.settings.fading, float(self.moments.rows.sum())
        if fading == 1:
            return self.pooled
        return ScaledMoments(self.moments.faded((1 + fading) / max(2 - count * (1 - fading), 1)))

    @cached
    def _calibrated(self) -> Calibration | None:
        if self.sample is None or not typicality.needs_calibration(self._effective):
            return self.calibration
        fresh, earlier = (
            calibrate(self.pooled, self.among_classes(self.sample.batch)),
            self.calibration,
        )
        if fresh and earlier and fresh.rows < min(earlier.rows, _FEW_DISTANCES):
            return earlier
        return fresh or earlier

    def _with_columns(self, names: Names, width: int) -> Classifier:
        if names and self.names and set(names) != set(self.names):
            odd = [name for name in names + self.names if (name in names) != (name in self.names)]
            raise InputError(f"Cannot merge: only one of the models has {listed(odd)}.")
        if width != self.moments.width:
            raise InputError(f"Cannot merge models of {width} and {self.moments.width} features.")
        if not (names and self.names) or names == self.names:
            return self
        order = positions(names, self.names)
        sample = self.sample and self.sample.reordered(order)
        return replace(self, moments=self.moments.reordered(order), names=names, sample=sample)

    @classmethod
    def _completed(
        cls,
        summary: Summary,
        fold: em.Fold,
        names: Names,
        one_step: bool,
        expected: np.ndarray | None = None,
    ) -> Classifier:
        """The model of a summary, less any class without rows that is not `expected`."""
        settings = summary.settings

        def densities(moments: ClassMoments) -> Densities:
            return estimate(settings, ScaledMoments(moments), names).gaussians

        moments, remarks = em.complete(
            summary.stretch,
            fold,
            densities,
            names=names,
            forgetting=settings.fading,
            tolerance=_AUTO_EM_TOLERANCE if settings.kind == "auto" else _EM_TOLERANCE,
            one_step=one_step,
        )
        if not moments.count.all():
            known = False if expected is None else locate(moments.labels, expected) >= 0
            moments = moments.only((moments.count > 0) | known)
        if summary.unlabelled:
            remarks.append(f"Rows left out for having no label: {summary.unlabelled:,}.")
        return cls(settings, moments, names, summary.sample, remarks=tuple(remarks))
