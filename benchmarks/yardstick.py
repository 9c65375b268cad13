"""The paper's router as a researcher would write it, with pandas and XGBoost, given the features.

Its argument is a Parquet file with `id`, `language`, `native` and `translate` (whether each was right), and
a column for each feature.
"""

import sys

import pandas as pd
import xgboost

rows = pd.read_parquet(sys.argv[1])
features = pd.get_dummies(rows.drop(columns=["id", "native", "translate"]))
is_training = rows["id"].isin(rows["id"].drop_duplicates().sample(frac=0.1, random_state=0))
is_decisive = is_training & (rows["native"] != rows["translate"])

model = xgboost.XGBClassifier(
    n_estimators=200,
    max_depth=3,
    learning_rate=0.05,
    subsample=0.8,
    colsample_bytree=0.6,
    min_child_weight=3,
    n_jobs=1,
)
model.fit(features[is_decisive], rows["translate"][is_decisive])

test = rows[~is_training]
test = test.assign(router=test["translate"].where(model.predict(features[~is_training]) == 1, test["native"]))
print(test.groupby("language")[["native", "translate", "router"]].mean())
