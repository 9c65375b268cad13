# Model-written. en.yaml explains the fields.
name: Malagasy
resource: low
numerals: [aotra, iray, roa, telo, efatra, dimy, enina, fito, valo, sivy, folo]
multipliers: {arivo: 1000, tapitrisa: 1000000}
cues: [valiny, valinteny, safidy marina]
links: [dia, marina, farany, ny, safidy, litera]
after_letters: ["no", dia, satria]
verdicts: [noho izany, araka izany, marina, indrindra]
negations: [tsy, diso]
conjunctions: [fa, nefa, kanefa, satria]
refusals: [tsy fantatro, tsy afaka mamaly, tsy ampy ny]
hedges: [angamba, mety ho, eo ho eo, na izany aza]
corrections: [andraso, fanitsiana, miala tsiny]
denials: [tsy]
denials_after: [diso]
denial_ends: [ihany]
ands: [sy]
ors: [na]
thans: [noho]
fractions: {sy sasany: 0.5}
scores: [naoty]
prompts:
  native: >-
    Valio amin'ny teny malagasy ity fanontaniana manaraka ity, amin'ny ampahany roa. Soraty aloha hoe "Fisainana:"
    ary mieritrereta tsikelikely. Aorian'izay vao omeo ny valiny.
  scot: >-
    Valio amin'ny teny malagasy ity fanontaniana manaraka ity, amin'ny ampahany telo. Soraty aloha hoe "Paikady:"
    ary lazao ny paikady mahomby indrindra hamahana azy. Avy eo soraty hoe "Fisainana:" ary ampiharo tsikelikely
    izany. Aorian'izay vao omeo ny valiny.
  direct: >-
    Valio ity fanontaniana manaraka ity. Omeo ny valiny ihany, tsy misy na inona na inona eo alohany na
    aoriany. Raha misy safidy, omeo ny litera an'ilay marina ihany.
  choice: 'Farano amin''ny andalana toy ny hoe "Valiny: X", ka ny X dia ny litera an''ny safidy marina.'
  number: 'Farano amin''ny andalana toy ny hoe "Valiny: X", ka ny X dia isa.'
  span: >-
    Farano amin'ny andalana toy ny hoe "Valiny: X", ka ny X dia ny andian-teny fohy indrindra nalaina
    ara-bakiteny avy ao amin'ny lahatsoratra izay mamaly ny fanontaniana.
  short: >-
    Farano amin'ny andalana toy ny hoe "Valiny: X", ka ny X dia ny valiny ihany, amin'ny teny vitsy araka izay
    azo atao.
  math: 'Farano amin''ny andalana toy ny hoe "Valiny: \boxed{X}", ka ny X dia ny vokatra amin''ny LaTeX.'
  open: >-
    Farano amin'ny valinteninao feno ho an'ilay nanontany, amin'ny teny malagasy, eo anelanelan'ny <answer> sy
    </answer>. Tsy hahita zavatra hafa izy.
  question: Fanontaniana
  context: Lahatsoratra
  cause: Inona no antony?
  effect: Inona no nitranga vokatr'izany?
