# Model-written. en.yaml explains the fields.
name: Nyanja
resource: low
cues: [yankho, yankholo, chisankho cholondola]
links: [ndi, ndilo, lolondola, loyenera, lomaliza, chisankho, chilembo]
after_letters: [ndi, ndiye, chifukwa]
verdicts: [choncho, chifukwa chake, kotero, lolondola, cholondola, yolondola]
negations: [si, sichoncho, cholakwika, lolakwika]
conjunctions: [koma, chifukwa, pomwe, ngakhale]
refusals: [sindikudziwa, sindingathe, sizingatheke]
hedges: [mwina, pafupifupi, komabe]
corrections: [dikirani, pepani]
denials: [si, osati]
ands: [ndi]
ors: [kapena]
thans: [kuposa]
fractions: {ndi theka: 0.5}
prompts:
  native: >-
    Yankhani funso lotsatirali m'Chichewa, m'magawo awiri. Choyamba, lembani "Maganizo:" ndipo ganizirani
    pang'onopang'ono. Perekani yankho mukamaliza zimenezi.
  scot: >-
    Yankhani funso lotsatirali m'Chichewa, m'magawo atatu. Choyamba, lembani "Njira:" ndipo tchulani njira yabwino
    kwambiri yoliyankhira. Kenako lembani "Maganizo:" ndipo igwiritseni ntchito pang'onopang'ono. Perekani yankho
    mukamaliza zimenezi.
  direct: >-
    Yankhani funso lotsatirali. Perekani yankho lokha, popanda china chilichonse patsogolo kapena pambuyo
    pake. Ngati pali zosankha, perekani chilembo cha chisankho cholondola chokha.
  choice: 'Malizani ndi mzere wonga "Yankho: X", pomwe X ndi chilembo cha chisankho cholondola.'
  number: 'Malizani ndi mzere wonga "Yankho: X", pomwe X ndi nambala.'
  span: >-
    Malizani ndi mzere wonga "Yankho: X", pomwe X ndi mawu achidule kwambiri okopedwa ndendende m'ndimeyi omwe
    akuyankha funsolo.
  short: 'Malizani ndi mzere wonga "Yankho: X", pomwe X ndi yankho lokha, m''mawu ochepa kwambiri.'
  math: 'Malizani ndi mzere wonga "Yankho: \boxed{X}", pomwe X ndi zotsatira zolembedwa mu LaTeX.'
  open: >-
    Malizani ndi yankho lanu lonse kwa wofunsayo, m'Chichewa, pakati pa <answer> ndi </answer>. Sadzaona china
    chilichonse.
  question: Funso
  context: Ndime
  cause: Kodi chinachititsa n'chiyani?
  effect: Kodi chinachitika n'chiyani chifukwa cha zimenezi?
