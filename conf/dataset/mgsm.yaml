defaults: [hub, _self_]
_target_: polyroute.datasets.catalog.Mgsm
name: mgsm
source: juletxara/mgsm
known_by: [answer_number, equation_solution]
available: [bn, de, en, es, fr, ja, ru, sw, te, th, zh]
default_languages: [zh, es, de, fr, ja, ru, bn, th, sw, te]
