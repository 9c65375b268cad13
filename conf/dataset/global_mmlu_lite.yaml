defaults: [hub, _self_]
_target_: polyroute.benchmarks.catalog.GlobalMmlu
name: global_mmlu_lite
source: CohereLabs/Global-MMLU-Lite
available: [ar, bn, de, en, es, fr, hi, id, it, ja, ko, pt, sw, yo, zh]
default_languages: [zh, es, de, hi, bn, id, ko, sw, yo]
