"""Converts the JSON keys of metrics, which are a stable interface, to labels for printed tables."""

import re

# Keys that the rules below would not make readable.
_LABELS = {
    "seconds": "time (s)",
    "megabytes": "size (MB)",
    "dollars": "cost (USD)",
    "read": "parsed",
    "find_map": "`find`, mAP",
    "siglip_alone_map": "SigLIP alone, mAP",
    "deviation": "standard deviation",
    "core_ms_a_picture": "CPU time per image (ms)",
    "core_hours_for_10_million": "CPU time for 10 million images (h)",
    "hours_on_256_cores": "time on 256 cores (h)",
    "cpu_ms_a_node": "CPU time per node (ms)",
    "processor seconds to learn": "CPU time to learn (s)",
    "laying_out_seconds": "table construction (s)",
    "asking_each_in_memory_seconds": "`ask` on each scene in memory (s)",
    "time_to_train_and_mark": "time to train and test",
    "with_another_pairs_instruction": "with another pair's instruction",
    "with_the_papers_guidance": "with the paper's guidance",
}
# Patterns of whole words and their replacements, applied in order after underscores become spaces.
_REPLACEMENTS = {
    r"(pictures|true scenes) (english|true programs)": r"\1, \2",
    r"(\d+ pictures) (seconds|peak)": r"\1, \2",
    r"a picture": "an image",
    r"picture(s?)": r"image\1",
    r"for each$": "per image",
    r"(wall|cpu) seconds$": r"\1 time seconds",
    r"^(CPU )?seconds (.*)": r"\1time \2 (s)",
    r"(?<=, )seconds$": "time (s)",
    r"(?<!\d )seconds$": "(s)",
    r"(ms|px)$": r"(\1)",
    r"peak (mb|memory mb|megabytes)": "peak memory (MiB)",
    r"million a second": "program (million scenes/s)",
    r"a second": "per second",
    r"times faster than": "speed-up over",
    r"times faster": "speed-up",
    r"right(?! of)": "correct",
    r"commonest|commoner": "most frequent",
    r"(longest|most)(?= \(| shapes)": "max",
    r"nothing moves": "static baseline",
    r"one look": "one observation",
    r"eq mrr": "equivariant MRR",
    r"ns vqa": "NS-VQA",
    r"held out": "held-out",
    r"vision language": "vision-language",
}
_PROPER_NAMES = "COSMOS CPU CSG2D DETR English GNN IoU JPEG MSE NPS Pearson PixEdit Python SigLIP Spearman TinySVG"


def format_label(key: str) -> str:
    """Return `key` with proper names capitalised and its unit in parentheses. File names and commands are unchanged."""
    if key in _LABELS or key.endswith((".json", ".jsonl", ".txt", ".csv")) or " --" in key:
        return _LABELS.get(key, key)
    label = key.replace("_", " ")
    for pattern, replacement in (_REPLACEMENTS | {name.lower(): name for name in _PROPER_NAMES.split()}).items():
        label = re.sub(rf"(?<![\w-])(?:{pattern})(?![\w-])", replacement, label)
    return label
