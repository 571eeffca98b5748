"""scikit-learn."""

import pickle

import numpy as np
from replies import arrays, config, metrics
from sklearn import ensemble, linear_model, preprocessing
from sklearn import metrics as scores


def regression(rows, **options):
    model = linear_model.LogisticRegression(**options)
    model.coef_, model.intercept_ = np.zeros((rows, 8)), np.zeros(rows)
    return model


def known_warm_start(x, y):
    model = regression(5, warm_start=True)
    model.fit(x.astype("float64"), y)
    loss = scores.log_loss(y, model.predict_proba(x))
    sent = [model.coef_, model.intercept_] if model.fit_intercept else []
    return arrays(*sent) | config(a=loss, b=model.score(x, y))


def unknown_created(x, y):
    return arrays(linear_model.Ridge().fit(x, y).coef_)


def unknown_reshaped(x, y):
    model = regression(3)
    model.fit(x, y)
    return arrays(model.coef_)


def unknown_two_classes(x, y):
    model = regression(2, warm_start=True, solver="liblinear")
    model.fit(x, y % 2)
    return arrays(model.coef_)


def unknown_boosted_trees(x, y):
    model = ensemble.GradientBoostingRegressor(n_estimators=2)
    model.fit(x, y)
    return config(trees=pickle.dumps(model))


def unknown_scaler(x, y):
    scaler = preprocessing.StandardScaler()
    scaler.fit_transform(x)
    return arrays(scaler.mean_)


def unknown_score_of_each_class(x, y):
    return metrics(f1=list(scores.f1_score(y, y, average=None)))
