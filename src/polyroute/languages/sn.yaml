# Model-written. en.yaml explains the fields.
name: Shona
resource: low
cues: [mhinduro, sarudzo chaiyo, sarudzo yakarurama]
links: [ndi, ndeye, ndeiyi, iri, chaiyo, yakarurama, yakakodzera, yekupedzisira, sarudzo]
after_letters: [ndiyo, nekuti, nokuti]
verdicts: [naizvozvo, saka, nokudaro, chaiyo, yakarurama]
negations: [haisi, hazvisi, haina, kwete]
conjunctions: [asi, nekuti, nokuti, kunyange]
refusals: [handizivi, handikwanisi, hazvigoneki]
hedges: [zvichida, pamwe, zvisinei]
corrections: [mira, ruregerero, ndine urombo]
denials: [kwete, haisi]
ors: [kana]
thans: [kupfuura]
fractions: {nehafu: 0.5}
prompts:
  native: >-
    Pindura mubvunzo unotevera muchiShona, muzvikamu zviviri. Tanga wanyora "Kufunga:" uye funga nhanho nenhanho.
    Ipa mhinduro wapedza izvozvo chete.
  scot: >-
    Pindura mubvunzo unotevera muchiShona, muzvikamu zvitatu. Tanga wanyora "Nzira:" uye taura nzira inoshanda
    zvakanyanya yekuugadzirisa. Wobva wanyora "Kufunga:" uye ishandise nhanho nenhanho. Ipa mhinduro wapedza izvozvo
    chete.
  direct: >-
    Pindura mubvunzo unotevera. Ipa mhinduro chete, pasina chimwe chinhu pamberi kana shure kwayo. Kana paine
    sarudzo, ipa bhii resarudzo chaiyo chete.
  choice: 'Pedzisa nemutsara wakaita se "Mhinduro: X", apo X inomirira bhii resarudzo chaiyo.'
  number: 'Pedzisa nemutsara wakaita se "Mhinduro: X", apo X inomirira nhamba.'
  span: >-
    Pedzisa nemutsara wakaita se "Mhinduro: X", apo X inomirira mashoko mapfupi pane ose akatorwa sezvaari
    mundima anopindura mubvunzo.
  short: 'Pedzisa nemutsara wakaita se "Mhinduro: X", apo X inomirira mhinduro chete, mumashoko mashoma.'
  math: 'Pedzisa nemutsara wakaita se "Mhinduro: \boxed{X}", apo X inomirira zvabuda, zvakanyorwa muLaTeX.'
  open: >-
    Pedzisa nemhinduro yako yakazara kumunhu abvunza, muchiShona, pakati pe <answer> ne </answer>. Haazooni
    chimwe chinhu.
  question: Mubvunzo
  context: Ndima
  cause: Chii chakakonzera izvi?
  effect: Chii chakaitika nekuda kweizvi?
