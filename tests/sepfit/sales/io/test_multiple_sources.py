"""`read_sales` on lists of files, directories and dataframes of other libraries."""

import pandas as pd
import polars as pl
import pytest
from pandas.testing import assert_frame_equal

from sepfit import InputError, read_sales


def test_list_and_directory_are_stacked(shop, tmp_path):
    paths = [tmp_path / name for name in ("1.csv.gz", "2.xlsx", "3.parquet")]
    shop[:100].to_csv(paths[0], index=False)
    shop[100:200].rename(columns=str.upper).assign(note="").to_excel(paths[1], index=False)
    shop[190:].to_parquet(paths[2], index=False)
    for name in ("README.md", ".hidden.csv", "~$2.xlsx", "_SUCCESS"):
        (tmp_path / name).write_text("no sales")
    for source in paths, tmp_path:
        assert_frame_equal(read_sales(source).X, read_sales(shop).X)


def test_partitioned_parquet_keeps_its_keys_as_written(shop, tmp_path):
    shop["store"] = shop["store"].map({"north": "007", "south": "A & B+"})
    shop.to_parquet(tmp_path / "sales", partition_cols=["store", "sku"])
    assert_frame_equal(read_sales(tmp_path / "sales").X, read_sales(shop).X)


def test_polars_frame_is_read(shop):
    frame = pl.from_pandas(shop).with_columns(
        pl.col("date").cast(pl.Date), pl.col("sku").cast(pl.Categorical), tags=pl.lit(["a", "b"])
    )
    assert_frame_equal(read_sales(frame).X, read_sales(shop).X)


def test_file_with_other_columns_raises_input_error(shop, tmp_path):
    with pytest.raises(InputError, match="There is no CSV"):
        read_sales(tmp_path)
    shop.to_csv(tmp_path / "a.csv", index=False)
    pd.DataFrame({"sku": ["ale"], "brand": ["Oak"]}).to_csv(tmp_path / "b.csv", index=False)
    with pytest.raises(InputError, match=r'b\.csv" lacks .*"units"'):
        read_sales(tmp_path)


def test_file_with_the_later_dates_restates_the_other(shop, tmp_path):
    shop[:200].assign(units=shop["units"] - (shop.index >= 160)).to_csv(
        tmp_path / "july.csv", index=False
    )
    shop[160:].to_csv(tmp_path / "august.csv", index=False)
    assert_frame_equal(read_sales(tmp_path).X, read_sales(shop).X)
