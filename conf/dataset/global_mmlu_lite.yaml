defaults: [hub, _self_]
_target_: polyroute.datasets.catalog.GlobalMmlu
name: global_mmlu_lite
source: CohereLabs/Global-MMLU-Lite
# Version 2 (December 2025) added cy, my and sq.
# Version 3 (May 2026) added cs, hu, or, sk and tg, and revised Italian.
available: [ar, bn, cs, cy, de, en, es, fr, hi, hu, id, it, ja, ko, my, or, pt, sk, sq, sw, tg, yo, zh]
default_languages: [zh, es, de, hi, bn, id, ko, sw, yo]
