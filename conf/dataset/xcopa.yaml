defaults: [hub, _self_]
_target_: polyroute.datasets.catalog.Xcopa
name: xcopa
source: cambridgeltl/xcopa
known_by: [premise, choice1, choice2, idx]
available: [et, ht, id, it, qu, sw, ta, th, tr, vi, zh]
default_languages: [zh, id, sw]
