"""`compare`: its statistics, its outputs, and irregular rows."""

import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from scenelogic import InputError, compare
from scenelogic.comparison.statistics import Bootstrap, adjust_p_values

STORED = Path(__file__).parents[1] / "stored"


def make_row(generator, prompt, probability, **fields):
    verdict = "pass" if probability >= 0.5 else "fail"
    return {"generator": generator, "prompt": str(prompt), "probability": probability, "verdict": verdict, **fields}


def make_rows(**probabilities):
    return [make_row(name, *item) for name, values in probabilities.items() for item in enumerate(values)]


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def get_scores(comparison):
    return {item.name: round(item.score.value, 6) for item in comparison.generators}


def test_check_rows_give_report_and_csv(run, demo, tmp_path):
    (data := tmp_path / "data").mkdir()
    shutil.copy(demo, data / "a.png")
    shutil.copy(demo.parent / "tables" / "1.jpg", data / "b.jpg")
    prompts = ("a cyan cylinder", "four cubes", "a purple sphere left of a cylinder", "a red cylinder")
    images = {"<b>a</b>": "a.png", "=b": "b.jpg"}
    lines = [{"image": image, "prompt": text, "model": name} for name, image in images.items() for text in prompts]
    batch, rows, report = write_rows(data / "batch.jsonl", lines), tmp_path / "rows.jsonl", tmp_path / "out.html"
    assert run("check", "--batch", batch, "-o", rows, "--labeller", "none").exit_code == 0
    command = ("compare", rows, "--by", "model", "--report", report, "--csv", tmp_path / "out.csv", "--json")
    result = json.loads(run(*command).stdout)
    best = result["generators"][0]
    assert (best["name"], best["means"]["pass_rate"]) == ("<b>a</b>", 0.75)
    assert list(best["skills"]) == ["objects", "counts", "colours", "positions"]
    assert best["skills"]["colours"]["value"] == pytest.approx(2 / 3, abs=0.05)
    assert result["failures"][0]["reasons"][0].startswith("fail: the cylinder is red (seen: cyan")
    page = report.read_text()
    assert page.count("data:image/jpeg") == len(result["failures"]) and "<b>a</b>" not in page
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        scores = {row["generator"]: float(row["value"]) for row in csv.DictReader(file) if row["table"] == "score"}
    assert list(scores) == ["<b>a</b>", "'=b"] and scores["<b>a</b>"] == pytest.approx(best["value"], abs=1e-4)

    # An image that has changed is no evidence for its row.
    moved = shutil.copytree(data, tmp_path / "moved")
    shutil.copy(data / "b.jpg", data / "a.png")
    assert run(*command).exit_code == 0 and report.read_text().count("missing or has changed") == 1
    assert run(*command, "--images", moved).exit_code == 0 and report.read_text() == page
    assert "already an input" in run("compare", rows, "--csv", rows).stderr


def test_pairing_detects_difference_that_intervals_hide():
    base = np.random.default_rng(0).uniform(0.1, 0.8, 40)
    noise = np.random.default_rng(1).normal(0, 0.02, 40)
    rows = make_rows(worse=base, better=base + 0.03 + noise)
    result = compare(rows)
    (better, worse), (pair,) = result.generators, result.differences
    assert result.headline == "better ranks first, significantly ahead of worse" and better.score.low < worse.score.high
    reference = stats.ttest_1samp(0.03 + noise, 0)
    assert pair.estimate[1:3] == pytest.approx(tuple(reference.confidence_interval()), abs=0.001)
    assert pair.p_value == pytest.approx(reference.pvalue)
    assert compare(rows[::-1]).to_json() == result.to_json() != compare(rows, seed=1).to_json()


def test_few_prompts_or_ties_are_not_significant():
    assert "but not significantly" in compare(make_rows(a=[1, 1, 1], b=[0, 0, 0])).headline
    assert compare(make_rows(b=[0.2, 0.4], a=[0.4, 0.2])).headline == "a and b tie for first"
    assert adjust_p_values([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])


def test_interval_covers_true_mean():
    bootstrap, samples = Bootstrap(0), np.random.default_rng(0).beta(0.6, 0.4, (400, 15))
    estimates = [bootstrap.estimate_mean(sample) for sample in samples]
    assert 0.92 <= np.mean([estimate.low <= 0.6 <= estimate.high for estimate in estimates]) <= 0.98
    large = np.sort(np.random.default_rng(1).random(20_000))
    estimate = bootstrap.estimate_mean(large)
    assert estimate.high - estimate.low == pytest.approx(2 * 1.96 * stats.sem(large), rel=0.1)


def test_samples_of_one_prompt_count_as_one_prompt():
    rows = make_rows(a=[0.1, 0.9, 0.5])
    (once,), (repeated,) = compare(rows).generators, compare(rows + [rows[0]] * 9).generators
    assert repeated.score == pytest.approx(once.score) and repeated.image_count == 12


def test_duplicates_count_once_and_ratings_are_averaged():
    rows = [make_row("a", "x", 0.2, image="1.png", rating=rating) for rating in (1, 2, 3)]
    result = compare([*rows, make_row("a", " X.", 0.8, image="2.png", rating=5)])
    (generator,) = result.generators
    assert (generator.score, generator.image_count, generator.rating) == ((0.5, None, None, 1), 2, 3.5)
    assert "each image counts once: 2" in str(result) and "no other to compare" in result.headline


def test_scores_use_shared_prompts():
    result = compare(make_rows(a=[0.4, 0.4, 1, 1], b=[0.5, 0.5], c=[0.1, 0.1, 0]))
    assert list(get_scores(result).items()) == [("b", 0.5), ("a", 0.4), ("c", 0.1)]
    assert [pair.estimate.prompt_count for pair in result.differences] == [2, 2, 3]
    assert "2 of 4 prompts" in result.notes[0]


def test_different_prompts_give_no_ranking():
    result = compare([make_row("b", "a cat", 0.9), make_row("a", "a dog", 0.1)])
    assert (result.is_ranked, result.differences, get_scores(result)) == (False, (), {"a": 0.1, "b": 0.9})
    assert "different prompts" in result.to_html() and "not comparable" in str(result)


def test_error_rows_are_excluded_and_counted():
    error = {"status": "error", "reason": "no such file", "verdict": None, "probability": None}
    errors = [error, error | {"generator": "a", "prompt": "1"}, error | {"generator": "c"}]
    result = compare(errors + make_rows(a=[0.6], b=[0.7, 0.1]))
    assert get_scores(result) == {"b": 0.7, "a": 0.6} and [item.error_count for item in result.generators] == [0, 1]
    assert "error rows: 3. The first is row 1: no such file" in str(result) and "are errors: c" in str(result)
    with pytest.raises(InputError, match=r"all 3 are errors.*no such file"):
        compare(errors)


def test_version_1_rows_are_compared_by_score(tmp_path):
    old = STORED / "check-rows-v1.jsonl"
    rows = [json.loads(line) | {"probability": 0.5} for line in old.read_text().splitlines()]
    result = compare([old, write_rows(tmp_path / "new.jsonl", rows)])
    assert (result.by, result.metric, result.skill_metric) == ("file", "score", "pass_rate")
    assert list(get_scores(result).values()) == [0.75, 0.75] and "2 of 4 rows have no `probability`" in result.notes[0]
    assert result.generators[0].skills["colours"].value == 0.5 and "the cube is blue" in result.to_html()


def test_geneval_results_are_compared_by_tag():
    outcomes = {"counting": False, "colors": True}
    rows = [{"filename": "0.png", "tag": tag, "prompt": tag, "correct": outcomes[tag]} for tag in outcomes]
    (generator,) = compare(rows).generators
    assert generator.score.value == 0.5 and {tag: item.value for tag, item in generator.skills.items()} == outcomes


def test_agreement_matches_scipy(tmp_path):
    random = np.random.default_rng(0)
    probabilities = random.random(30).round(1)
    ratings = (4 * probabilities + random.normal(size=30)).round().tolist()
    spellings = [str(ratings[0]), [ratings[1] - 1, ratings[1] + 1], *ratings[2:], None, "", float("nan"), "good"]
    rows = [make_row("a", *item) for item in enumerate([*probabilities, 0, 0, 0, 0])]
    rows = [row | {"rating": rating} for row, rating in zip(rows, spellings, strict=True)]
    result = compare(write_rows(tmp_path / "rows.jsonl", rows))
    spearman = result.agreement.spearman
    assert spearman.low < spearman.value == pytest.approx(stats.spearmanr(probabilities, ratings)[0])
    assert result.agreement.pearson == pytest.approx(stats.pearsonr(probabilities, ratings)[0])
    assert result.agreement.image_count == 30 and "not numbers: 1, such as 'good'" in result.notes[0]
    assert compare(rows[:30], metric="rating").generators[0].score.value == pytest.approx(np.mean(ratings))
    assert compare([row | {"rating": 3} for row in rows]).agreement is None


@pytest.mark.parametrize(
    ("text", "is_escaped"),
    [
        *((text, True) for text in ("=1+1", "+cat", "-cat", "@SUM(A1)", " =A1", "\tcat", "007", "1.10", "1/2", "TRUE")),
        *((text, False) for text in ('a "cat",\n=dog', "2 cats", "un café", "true love")),
    ],
)
def test_csv_text_stays_text(text, is_escaped):
    table = list(csv.DictReader(io.StringIO(compare([make_row("a", text, 0.1), make_row("b", text, 0)]).to_csv())))
    assert {row["prompt"] for row in table if row["table"] == "prompt"} == {"'" * is_escaped + text}


def test_gallery_has_lowest_failure_of_each_prompt():
    rows = [make_row("a", index % 200, (index + 1) / 1000) for index in range(400)]
    assert [failure.value for failure in compare(rows[::-1]).failures] == [index / 1000 for index in range(1, 7)]


@pytest.mark.parametrize(
    "serialize",
    [
        lambda rows: json.dumps(rows, indent=2),
        lambda rows: "".join(f"\ufeff{json.dumps(row)}\r\n\r\n" for row in rows),
        lambda rows: "\n".join(map(json.dumps, rows)) + '\n{"generator": "a", "pro',
        lambda rows: "\n".join(json.dumps(row | {"image": "\udce9.png", "seed": float("nan")}) for row in rows),
        lambda rows: "\n".join(json.dumps(row | {"probability": str(row["probability"])}) for row in rows),
    ],
    ids=["array", "concatenated", "incomplete", "non-standard", "strings"],
)
def test_file_variants_give_same_scores(tmp_path, serialize):
    (path := tmp_path / "rows.jsonl").write_text(serialize(make_rows(a=[0.1, 0.3], b=[0.6, 0.8])), encoding="utf-8")
    assert get_scores(compare(path)) == {"b": 0.7, "a": 0.2}


@pytest.mark.parametrize(
    ("rows", "arguments", "message"),
    [
        ([], [], "has no rows"),
        (make_rows(a=[1]), ["--by", "generater"], "line 1 has no field 'generater' (did you mean 'generator'?)"),
        ([*make_rows(a=[1]), {"prompt": "x", "score": 1}], [], "line 2 has no field 'generator'"),
        ([{"prompt": "x", "score": 1}, *make_rows(a=[1], b=[0])], [], "line 1 has no field 'generator'"),
        ([make_row(["a"], "x", 1)], [], "must be a name or a number"),
        ([make_row("a", "", 1)], [], "has no `prompt`"),
        ([make_row("a", "x", 1.5)], [], "<= 1.0 - at `$.probability`"),
        ([make_row("a", "x", float("nan"))], [], "$.probability"),
        (make_rows(a=[1]), ["--metric", "rating"], "no number in the field 'rating'"),
        ([{"image": "1.png", "prompt": "a cat", "generator": "a"}], [], "is not a row of `check`"),
        ([json.loads((STORED / "rows-v1.jsonl").read_text())], [], "is not a row of `check`"),
        (["text"], [], "is not a row of `check`"),
        ([make_row(index, "x", 1) for index in range(101)], [], "limit of 100"),
    ],
)
def test_invalid_rows_give_one_line_error(run, tmp_path, rows, arguments, message):
    result = run("compare", write_rows(tmp_path / "rows.jsonl", rows), *arguments, "--report", tmp_path / "out.html")
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr and not (tmp_path / "out.html").exists()
