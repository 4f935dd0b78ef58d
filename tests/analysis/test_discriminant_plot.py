import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import quadric as q


@pytest.fixture
def ax(iris):
    plt.switch_backend("agg")
    X, y = iris
    yield q.plot.boundary(q.LinearDiscriminant(divisor="unbiased").fit(X, y), X[::2], y[::2])
    plt.close("all")


def parts(ax, name):
    return [each for each in ax.get_children() if each.get_gid() == name]


def test_the_plane_has_the_shares_centroids_and_structure_coefficients_of_mass(ax):
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("Discriminant 1 (99.1%)", "Discriminant 2 (0.9%)")
    centroids = [each.get_xydata()[0] for each in parts(ax, "centroid")]
    assert_allclose(centroids, [[-7.6076, -0.2151], [1.825, 0.7279], [5.7826, -0.5128]], atol=1e-4)
    arrows = np.array([np.subtract(each.xy, each.xyann) for each in parts(ax, "loading")])
    structure = [[0.6332, -0.7372], [-0.119, -0.8637], [0.7061, -0.1677], [0.2226, -0.3108]]
    assert_allclose(arrows * 0.6332 / arrows[0, 0], structure, atol=2e-4)


def test_the_legend_is_in_the_figure_but_covers_no_points(ax):
    ax.figure.draw_without_rendering()
    legend = ax.get_legend().get_window_extent()
    assert not legend.overlaps(ax.get_window_extent())
    assert not legend.overlaps(ax.xaxis.label.get_window_extent())
    assert legend.y0 >= 0
