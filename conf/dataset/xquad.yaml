defaults: [hub, _self_]
_target_: polyroute.datasets.catalog.Xquad
name: xquad
source: google/xquad
available: [ar, de, el, en, es, hi, ro, ru, th, tr, vi, zh]
default_languages: [zh, es, de, hi]
