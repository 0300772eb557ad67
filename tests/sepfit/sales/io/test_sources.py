"""`read_sales` on different file formats and CSV dialects, and on malformed files."""

import csv
import gzip

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from pyarrow import parquet

from sepfit import InputError, read_sales
from sepfit.sales.io.limits import LIMITS


def assert_same_features(path, frame, **options):
    assert_frame_equal(read_sales(path, **options).X, read_sales(frame).X)


@pytest.mark.parametrize(
    "suffix", [".csv", ".csv.gz", ".csv.bz2", ".csv.xz", ".zip", ".XLSX", ".parquet"]
)
def test_file_formats_give_same_features(shop, tmp_path, suffix):
    path = tmp_path / f"sales{suffix}"
    writer_by_suffix = {
        ".XLSX": lambda: shop.to_excel(path, engine="openpyxl"),
        ".parquet": lambda: shop.to_parquet(path),
    }
    writer_by_suffix.get(suffix, lambda: shop.to_csv(path))()
    assert_same_features(path, shop)


def test_indexed_shuffled_frame_is_read_without_mutation(shop):
    indexed = shop.sample(frac=1, random_state=0).set_index(["date", "sku"]).iloc[:, ::-1]
    original = indexed.copy()
    assert_same_features(indexed, shop)
    assert_frame_equal(indexed, original)


def test_workbook_cover_sheet_is_skipped(shop, tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as workbook:
        pd.DataFrame({"About": ["Weekly report"]}).to_excel(workbook, sheet_name="Cover")
        shop.to_excel(workbook, sheet_name="All", index=False, startrow=3, startcol=1)
        shop.head(80).to_excel(workbook, sheet_name="Q1", index=False)
    assert_same_features(path, shop)
    assert len(read_sales(path, sheet="Q1")) == 80
    with pytest.raises(InputError, match='one of "Cover", "All" and "Q1"'):
        read_sales(path, sheet="Q2")


@pytest.mark.parametrize(
    "transform_text",
    [
        lambda text: "Sales report, all stores\n\nExported:,2024-10-01\n" + text,
        lambda text: "sep=,\n" + text,
        lambda text: "When,Where,,,Figures,\n" + text,
        lambda text: text.replace("\n", "\n,,,,EUR,pcs\n", 1),
        lambda text: text.replace("\n", "\n\n  \n,,,,,\n", 3),
        lambda text: text + "Total,,,,,17000\n\nPrinted by the till\n",
        lambda text: text + ",,,,3.7,17000\n",
        lambda text: text + text,
        lambda text: text.replace("\n", ",\n"),
        lambda text: text.replace(",", " , "),
        lambda text: text.replace("north", "North", 1).replace(",ale,", ",ale\0,", 1),
    ],
)
def test_non_data_rows_and_padding_are_dropped(shop, tmp_path, transform_text):
    (path := tmp_path / "sales.csv").write_text(transform_text(shop.to_csv(index=False)))
    assert_same_features(path, shop)
    sales = read_sales(path)
    assert sales.rows_read == len(shop) + sum(
        note.count for note in sales.notes if note.kind == "rows set aside"
    )


def test_quoted_cells_and_ragged_rows_are_parsed(tmp_path):
    (path := tmp_path / "sales.csv").write_bytes(
        b"week,sku,price,units,note\r\n"
        b'1, "tea",2,3,x\r\n'
        b'1, "ale, 5%",4,5,y\r\n'
        b'1,"rye\r\nloaf",6,7\r\n'
        b"2,tea,2.5,2,x,,\r\n"
    )
    assert read_sales(path).X[["week", "sku", "price"]].to_numpy().tolist() == [
        [1, "ale, 5%", 4],
        [1, "rye\nloaf", 6],
        [1, "tea", 2],
        [2, "tea", 2.5],
    ]


def test_subtotal_rows_are_dropped_but_item_named_total_is_kept(shop):
    subtotals = shop.groupby(["date", "store"], as_index=False).agg(
        {"price": "mean", "units": "sum"}
    )
    assert_same_features(pd.concat([shop, subtotals.assign(sku="Total", display=0)]), shop)
    assert len(read_sales(shop.replace({"ale": "Total"}))) == len(shop)


@given(
    seed=st.integers(0, 10**6),
    separator=st.sampled_from(",;\t|"),
    number_separators=st.sampled_from(
        [(".", ""), (".", ","), (".", "'"), (",", ""), (",", "."), (",", "\xa0")]
    ),
    currency_format=st.sampled_from(["{}", "${}", "{} €", "£ {}", "EUR {}"]),
    date_format=st.sampled_from(
        [
            "%Y-%m-%d",
            "%d/%m/%Y",
            "%m/%d/%y",
            "%d.%m.%Y",
            "%Y%m%d",
            "%d-%b-%y",
            "%B %d, %Y",
            "%G-W%V",
            "%Y-%m-%dT00:00:00Z",
        ]
    ),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    line_terminator=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    format_header=st.sampled_from([str.lower, str.upper, " {} ".format]),
)
# Each data row has a comma, and apostrophes that resemble quotes, but the delimiter is ";".
@example(
    seed=124,
    separator=";",
    number_separators=(".", "'"),
    currency_format="{} €",
    date_format="%B %d, %Y",
    encoding="utf-8",
    line_terminator="\n",
    quoting=csv.QUOTE_MINIMAL,
    format_header=str.lower,
)
def test_random_table_round_trips_in_random_dialect(
    tmp_path_factory,
    seed,
    separator,
    number_separators,
    currency_format,
    date_format,
    encoding,
    line_terminator,
    quoting,
    format_header,
):
    rng = np.random.default_rng(seed)
    weeks = pd.date_range("2023-11-06", periods=rng.integers(4, 30), freq="7D")
    names = sorted(
        rng.choice(
            ["007", "0070", "Müsli, 500 g", 'Pizza 12"', "a;b|c", "Café", "NA"], 3, replace=False
        )
    )
    table = pd.MultiIndex.from_product([weeks, names], names=["date", "sku"]).to_frame(index=False)
    table["price"] = rng.lognormal(rng.uniform(0, 8), 0.1, len(table)).round(2)
    table["units"] = rng.integers(2, 10 ** rng.integers(2, 7), len(table))

    decimal, thousands = number_separators
    translation_table = str.maketrans({".": decimal, ",": thousands})
    with (path := tmp_path_factory.mktemp("dialect") / "sales.txt").open(
        "w", encoding=encoding, newline=""
    ) as file:
        writer = csv.writer(
            file, delimiter=separator, lineterminator=line_terminator, quoting=quoting
        )
        writer.writerow(map(format_header, table.columns))
        for date, sku, price, units in table.sample(frac=1, random_state=seed).to_numpy():
            writer.writerow(
                [
                    date.strftime(date_format),
                    sku,
                    currency_format.format(f"{price:,.2f}".translate(translation_table)),
                    f"{units:,}".translate(translation_table),
                ]
            )
    assert read_sales(path).frame.to_numpy().tolist() == table.to_numpy().tolist()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"", "is empty"),
        ("a.csv", b"date,price,units\n", "no rows below"),
        ("a.csv", b"week,price,units\n1,2,3\n2,2,5,7\n", "Row 3 has more cells"),
        ("a.csv", b'week,sku,price,units\n1,"a,2,3\n2,a,2,4\n3,a",2,5\n', "Row 2 opens a quote"),
        ("a.csv", b'week,sku,price,units\n1,"a,2,3\n', "stray quote"),
        ("a.csv", bytes(range(256)) * 9, "is not text"),
        ("a.csv.gz", gzip.compress(b"week,price,units\n1,2,3\n" * 99)[:40], "is truncated"),
        ("a.csv.bz2", b"week,price,units\n", "is truncated"),
        ("a.xlsx", b"week,price,units\n", "not in the format"),
        ("a.parquet", b"week,price,units\n", "not in the format"),
    ],
)
def test_malformed_file_raises_input_error(tmp_path, name, content, message):
    (path := tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_sales(path)


@pytest.mark.parametrize("column", ["date", "sku", "price", "units"])
def test_empty_role_column_raises_input_error(shop, tmp_path, column):
    shop.assign(**{column: None}).to_csv(path := tmp_path / "sales.csv", index=False)
    with pytest.raises(InputError, match=column):
        read_sales(path, time="date", item=["store", "sku"], price="price", units="units")


def test_oversized_sheet_range_raises_input_error(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active["A1"], workbook.active["XFD1048576"] = "price", "x"
    workbook.save(path := tmp_path / "vast.xlsx")
    with pytest.raises(InputError, match="too large"):
        read_sales(path)


@pytest.mark.parametrize("limit", LIMITS)
def test_input_exceeding_limit_raises_input_error(shop, tmp_path, monkeypatch, limit):
    shop.assign(invoice=shop.index).iloc[::3].to_csv(path := tmp_path / "sales.csv.gz")
    monkeypatch.setitem(LIMITS, limit, 5)
    with pytest.raises(InputError, match=f"more than 5 {limit}"):
        read_sales(path)


@pytest.mark.parametrize(
    ("encoding", "header", "names", "currency"),
    [
        ("cp1252", "week,item,price,qty", ["101", "102"], "£"),
        ("cp1252", "week,item,price,qty", ["Rosé", "Nescafé Gold"], "€"),
        ("cp1250", "Týden,Zboží,Cena,Množství", ["Čokoláda", "Špenát mražený"], ""),
        ("cp1251", "Неделя,Товар,Цена,Количество", ["Кефир", "Сметана"], ""),
        ("big5", "週,商品,單價,數量", ["珍珠奶茶", "蛋糕"], ""),
        ("cp932", "週,商品名,単価,数量", ["お茶", "弁当"], ""),
    ],
)
def test_legacy_encoding_is_detected(tmp_path, encoding, header, names, currency):
    lines = [
        f"{week},{name},{currency}2.{week},{90 - week}" for week in range(1, 60) for name in names
    ]
    (path := tmp_path / "sales.csv").write_text("\n".join([header, *lines]), encoding)
    sales = read_sales(path)
    assert list(sales.frame.columns) == header.split(",")
    assert set(sales.X[sales.roles["item"][0]].astype(str)) == set(names)


@pytest.mark.parametrize(
    "options",
    [
        {"quotechar": "'", "index": False},
        {"quoting": csv.QUOTE_NONE, "escapechar": "\\", "index": False},
        {"doublequote": False, "escapechar": "\\", "index": False},
        {"index_label": False},
    ],
    ids=["single quotes", "escapes", "escaped quotes", "row names"],
)
def test_dialect_is_detected(shop, tmp_path, options):
    shop["sku"] = shop["sku"].replace({"ale": 'ale, 12" tap', "cider": "cider, dry"})
    shop.to_csv(path := tmp_path / "sales.csv", **options)
    assert_same_features(path, shop)


def test_quoted_field_with_separators_and_line_break_is_one_cell(shop, tmp_path):
    shop.assign(care="oak, hops, malt, rye\nstore cold, dark, dry, upright").to_csv(
        path := tmp_path / "sales.csv", index=False
    )
    assert_same_features(path, shop)


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (
            pa.array([10**17 + 1, 10**17 + 2, 10**17 + 3, None]),
            [10**17 + 1, 10**17 + 2, 10**17 + 3],
        ),
        (pa.array([b"A1", b"A2", b"A3", None]), ["A1", "A2", "A3"]),
    ],
)
def test_parquet_ids_are_exact(tmp_path, ids, expected):
    table = pa.table({"week": [1] * 4, "sku": ids, "price": [2, 3, 4, 5], "units": [9, 8, 7, 6]})
    parquet.write_table(table, path := tmp_path / "sales.parquet")
    assert read_sales(path).X["sku"].tolist() == expected


def test_python_string_columns_are_read(shop):
    assert_same_features(shop.astype("string[python]"), shop)


def test_hidden_sheet_and_distant_formatted_cell_are_ignored(shop, tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx", engine="openpyxl") as workbook:
        shop.head(80).to_excel(workbook, sheet_name="Draft", index=False)
        shop.to_excel(workbook, sheet_name="Final", index=False)
        workbook.book.active = 1
        workbook.book["Draft"].sheet_state = "hidden"
        workbook.book["Final"]["XFD1048576"].number_format = "0.00"
    assert_same_features(path, shop)


def test_merged_cells_are_filled(shop, tmp_path):
    keys = ["sku", "price", "store", "date"]
    shop.set_index(keys).sort_index().to_excel(path := tmp_path / "merged.xlsx")
    assert_same_features(path, shop)


@pytest.mark.parametrize(("offset", "value"), [(8, 1), (10, 9)], ids=["encrypted", "Deflate64"])
def test_unsupported_zip_raises_input_error(shop, tmp_path, offset, value):
    shop.to_csv(path := tmp_path / "sales.zip")
    data = bytearray(path.read_bytes())
    data[data.rindex(b"PK\x01\x02") + offset] = value  # The member's flags or compression method.
    path.write_bytes(data)
    with pytest.raises(InputError, match="cannot be unpacked"):
        read_sales(path)


def test_overlong_line_late_in_the_file_raises_input_error(shop, tmp_path):
    (path := tmp_path / "sales.csv").write_text(shop.to_csv(index=False) + "x" * 1_000_001 + "\n")
    with pytest.raises(InputError, match="bytes in a line"):
        read_sales(path)
