from numpy.testing import assert_allclose

import quadric as q


def test_a_row_that_was_set_aside_is_scored_as_new_and_the_others_as_without_it(iris):
    X, y = iris
    X[0, 0] *= 10
    model, rest = (
        q.LinearDiscriminant(robust=True).fit(X, y),
        q.LinearDiscriminant().fit(X[1:], y[1:]),
    )
    found = model.leave_one_out(X, y)
    assert_allclose(found[:1], rest.predict_proba(X[:1]))
    assert_allclose(found[1:], rest.leave_one_out(X[1:], y[1:]))
