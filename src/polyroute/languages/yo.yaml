# Model-written. en.yaml explains the fields.
name: Yoruba
resource: low
cues: [ìdáhùn, idahun, ìdáhun, idáhùn, èsì, àṣàyàn tí ó tọ́]
links: [ni, jẹ́, jẹ, náà, naa, tí ó tọ́, tó tọ́, ti o tọ, to tọ, tí ó tọ̀nà, ìkẹyìn, àṣàyàn, aṣayan]
verdicts: [nítorí náà, nitori naa, nitorina, tọ́, tọ̀nà]
negations: [kò, kì í, kii]
conjunctions: [ṣùgbọ́n, nítorí pé]
refusals: [n kò mọ̀, mi ò mọ̀, n kò lè, mi ò lè]
hedges: [bóyá, boya, ṣùgbọ́n]
corrections: [dúró, àṣìṣe, àtúnṣe]
denials: [kì í ṣe, kii ṣe]
ands: [àti]
ors: [tàbí]
thans: [ju]
fractions: {àtààbọ̀: 0.5}
scores: [máàkì]
prompts:
  native: >-
    Dáhùn ìbéèrè yìí ní èdè Yorùbá, ní apá méjì. Kọ́kọ́ kọ "Ìrònú:" kí o sì ronú ní ìgbésẹ̀ kọ̀ọ̀kan. Lẹ́yìn èyí
    nìkan ni kí o fún ní ìdáhùn.
  scot: >-
    Dáhùn ìbéèrè yìí ní èdè Yorùbá, ní apá mẹ́ta. Kọ́kọ́ kọ "Ọ̀nà:" kí o sì sọ ọ̀nà tí ó dára jù lọ láti yanjú rẹ̀.
    Lẹ́yìn náà, kọ "Ìrònú:" kí o sì lo ọ̀nà náà ní ìgbésẹ̀ kọ̀ọ̀kan. Lẹ́yìn èyí nìkan ni kí o fún ní ìdáhùn.
  direct: >-
    Dáhùn ìbéèrè yìí. Kọ ìdáhùn nìkan, láìsí ohunkóhun ṣáájú tàbí lẹ́yìn rẹ̀. Bí àwọn àṣàyàn bá wà, kọ lẹ́tà
    èyí tí ó tọ́ nìkan.
  choice: 'Parí pẹ̀lú ìlà kan báyìí: "Ìdáhùn: X", níbi tí X ti jẹ́ lẹ́tà àṣàyàn tí ó tọ́.'
  number: 'Parí pẹ̀lú ìlà kan báyìí: "Ìdáhùn: X", níbi tí X ti jẹ́ nọ́ńbà.'
  span: >-
    Parí pẹ̀lú ìlà kan báyìí: "Ìdáhùn: X", níbi tí X ti jẹ́ ọ̀rọ̀ tí ó kúrú jù lọ tí ó dáhùn ìbéèrè náà, tí o
    dà kọ gẹ́lẹ́ láti inú àyọkà.
  short: 'Parí pẹ̀lú ìlà kan báyìí: "Ìdáhùn: X", níbi tí X ti jẹ́ ìdáhùn nìkan, ní ọ̀rọ̀ díẹ̀.'
  math: 'Parí pẹ̀lú ìlà kan báyìí: "Ìdáhùn: \boxed{X}", níbi tí X ti jẹ́ àbájáde náà ní LaTeX.'
  open: >-
    Parí pẹ̀lú ìdáhùn rẹ ní kíkún fún ẹni tí ó béèrè, ní èdè Yorùbá, láàárín <answer> àti </answer>. Kò ní rí
    ohun mìíràn.
  question: Ìbéèrè
  context: Àyọkà
  cause: Kí ni ó fà á?
  effect: Kí ni ó ṣẹlẹ̀ nítorí èyí?
