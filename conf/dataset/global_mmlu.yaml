defaults: [hub, _self_]
_target_: polyroute.datasets.catalog.GlobalMmlu
name: global_mmlu
source: CohereLabs/Global-MMLU
known_by: [sample_id, option_a, subject_category, cultural_sensitivity_label]
available: [am, ar, bn, cs, de, el, en, es, fa, fil, fr, ha, he, hi, id, ig, it, ja, ko, ky, lt, mg, ms, ne,
  nl, ny, pl, pt, ro, ru, si, sn, so, sr, sv, sw, te, tr, uk, vi, yo, zh]
default_languages: [zh, es, de, hi, bn, id, ko, si, sw, yo]
