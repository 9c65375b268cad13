# Model-written. en.yaml explains the fields.
name: Swahili
resource: low
numerals: [sifuri, moja, mbili, tatu, nne, tano, sita, saba, nane, tisa, kumi]
cues: [jibu, jawabu, majibu, chaguo sahihi, chaguo bora]
links: [ni, sahihi, la mwisho, litakuwa, chaguo, bora, zaidi, hapa, kuwa, kwa swali hili, la swali hili]
after_letters: [ni]
verdicts: [kwa hiyo, kwa hivyo, hivyo, sahihi, bora]
negations: [si, sio, siyo, hapana]
conjunctions: [lakini, kwa sababu, kwani, ingawa]
refusals: [siwezi, sijui, hatuwezi, habari zaidi, maelezo zaidi, taarifa zaidi, haiwezekani]
hedges: [labda, huenda, pengine, takriban, lakini]
corrections: [subiri, samahani, kosa, marekebisho]
denials: [si, sio, siyo, badala ya]
denials_after: [si sahihi, sio sahihi]
denial_ends: [bali, ila, tu]
ands: [na]
ors: [au, ama]
thans: [kuliko]
fractions: {na nusu: 0.5}
scores: [alama]
bounds: [zaidi ya, chini ya]
unknowns: [haijulikani]
prompts:
  native: >-
    Jibu swali lifuatalo kwa Kiswahili, katika sehemu mbili. Kwanza andika "Hoja:" na ufikiri hatua kwa hatua. Toa
    jibu baada ya hapo tu.
  scot: >-
    Jibu swali lifuatalo kwa Kiswahili, katika sehemu tatu. Kwanza andika "Mkakati:" na utaje mkakati bora zaidi wa
    kulitatua. Kisha andika "Hoja:" na uutumie hatua kwa hatua. Toa jibu baada ya hapo tu.
  direct: >-
    Jibu swali lifuatalo. Toa jibu pekee, bila chochote kabla au baada yake. Ikiwa kuna chaguo, toa herufi ya
    chaguo sahihi pekee.
  choice: 'Malizia kwa mstari wa muundo "Jibu: X", ambapo X ni herufi ya chaguo sahihi.'
  number: 'Malizia kwa mstari wa muundo "Jibu: X", ambapo X ni nambari.'
  span: >-
    Malizia kwa mstari wa muundo "Jibu: X", ambapo X ni maneno mafupi zaidi yanayojibu swali, yaliyonakiliwa
    kama yalivyo kutoka kwenye kifungu.
  short: 'Malizia kwa mstari wa muundo "Jibu: X", ambapo X ni jibu pekee, kwa maneno machache iwezekanavyo.'
  math: 'Malizia kwa mstari wa muundo "Jibu: \boxed{X}", ambapo X ni matokeo katika LaTeX.'
  open: >-
    Malizia kwa jibu lako kamili kwa aliyeuliza, kwa Kiswahili, kati ya <answer> na </answer>. Hataona kitu
    kingine chochote.
  question: Swali
  context: Kifungu
  cause: Sababu ilikuwa nini?
  effect: Nini kilitokea kama matokeo?
