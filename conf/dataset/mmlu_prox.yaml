defaults: [hub, _self_]
_target_: polyroute.datasets.catalog.MmluProx
name: mmlu_prox
source: li-lab/MMLU-ProX
known_by: [question_id, question_id_src, option_0]
available: [af, ar, bn, cs, de, en, es, fr, hi, hu, id, it, ja, ko, mr, ne, pt, ru, sr, sw, te, th, uk, ur,
  vi, wo, yo, zh, zu]
default_languages: [zh, es, de, hi, bn, id, ko, sw, yo]
