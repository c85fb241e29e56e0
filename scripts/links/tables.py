"""Public tables whose target is one of two classes, or a count. Settings may be chosen on the tuning ones."""

from scripts.public.tables import SUITES as PUBLIC
from scripts.public.tables import of_r

SUITES = {
    "tuning": {
        "Default": of_r("ISLR", "Default", "default"),
        "credit_data": of_r("modeldata", "credit_data", "Status"),
        "mlc_churn": of_r("modeldata", "mlc_churn", "churn"),
    },
    "further": {
        "OJ": of_r("ISLR", "OJ", "Purchase"),
        "Pima": of_r("MASS", "Pima.te", "type"),
        "HMDA": of_r("AER", "HMDA", "deny"),
        "SwissLabor": of_r("AER", "SwissLabor", "participation"),
        "biopsy": of_r("MASS", "biopsy", "class", "ID"),
        "parabolic": of_r("modeldata", "parabolic", "class"),
        "ad_data": of_r("modeldata", "ad_data", "Class"),
        "wa_churn": of_r("modeldata", "wa_churn", "churn"),
        "taxi": of_r("modeldata", "taxi", "tip"),
    },
    "reporting": {
        "attrition": of_r("modeldata", "attrition", "Attrition"),
        "cells": of_r("modeldata", "cells", "class", "case"),
        "spam7": of_r("DAAG", "spam7", "yesno"),
    },
    "counts": {name: PUBLIC["tuning"][name] for name in ("Bikeshare", "NMES1988")},
}
