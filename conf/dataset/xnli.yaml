# The premise is the context and the hypothesis the question. The options are in English in every language.
defaults: [custom, _self_]
_target_: polyroute.datasets.columns.ColumnDataset
name: xnli
source: facebook/xnli
columns: {context: premise, question: hypothesis, answer: label}
values:
  options: [entailment, neutral, contradiction]
first_option: 0
available: [ar, bg, de, el, en, es, fr, hi, ru, sw, th, tr, ur, vi, zh]
default_languages: [zh, es, de, hi, sw]
