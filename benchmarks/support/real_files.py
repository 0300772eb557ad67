"""The real sales files, and the `read_sales` options for each."""

import sepfit

READ_OPTIONS = {
    "orange_juice.csv.gz": {},
    "breakfast.csv.gz": {},
    "m5_sample.csv.gz": {},
    "avocado.csv": {},
    "online_retail.csv.gz": {},
    "milk_trial.xlsx": {},
    "scanner_milk.csv.gz": {},
    "scanner_sugar.csv.gz": {},
    "scanner_coffee.csv.gz": {},
    "vegetables.csv.gz": {},
    "fish.csv": {"instruments": ["wave2", "wave3"]},
    "cigarettes.csv": {"units": "packpc", "instruments": "rtax"},
}


def read_real_file(directory, file_name):
    return sepfit.read_sales(directory / file_name, **READ_OPTIONS[file_name])
