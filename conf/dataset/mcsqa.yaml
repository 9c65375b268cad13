defaults: [hub, _self_]
_target_: polyroute.datasets.catalog.Mcsqa
name: mcsqa
source: yusuke1997/mCSQA
known_by: [question_concept, answerKey, hard]
available: [de, en, fr, ja, nl, pt, ru, zh]
default_languages: [zh, de]
