# Model-written. en.yaml explains the fields.
name: Estonian
resource: mid
cues: [vastus, vastuseks, lõppvastus, lõpptulemus, õige variant, õige valik]
links: ["on", oleks, seega, variant, valik, täht, küsimusele]
after_letters: ["on", sest]
verdicts: [seega, seetõttu, järelikult, kokkuvõttes, õige, parim, kõige, tõenäolisem]
negations: [ei, pole, mitte, vale, vähem]
conjunctions: [aga, kuid, sest, kuna, kuigi]
refusals: [ei saa vastata, ei saa määrata, pole võimalik, pole piisavalt teavet, ei tea]
hedges: [võib-olla, tõenäoliselt, eeldades, umbes, siiski]
corrections: [oota, parandus, viga, vaband*, tegelikult]
denials: [mitte, ei ole, pole]
denials_after: [ei ole, on vale]
denial_ends: [vaid, ainult]
ands: [ja]
ors: [või]
thans: [kui]
fractions: {ja pool: 0.5}
scores: [hinne, skoor]
prompts:
  native: >-
    Vasta järgmisele küsimusele eesti keeles, kahes osas. Kõigepealt kirjuta "Arutluskäik:" ja mõtle samm-sammult.
    Alles siis anna vastus.
  scot: >-
    Vasta järgmisele küsimusele eesti keeles, kolmes osas. Kõigepealt kirjuta "Strateegia:" ja nimeta kõige tõhusam
    lahendusstrateegia. Seejärel kirjuta "Arutluskäik:" ja rakenda seda samm-sammult. Alles siis anna vastus.
  direct: >-
    Vasta järgmisele küsimusele. Anna ainult vastus, ilma millegita selle ees või järel. Kui on
    vastusevariandid, anna ainult õige variandi täht.
  choice: 'Lõpeta reaga kujul "Vastus: X", kus X on õige variandi täht.'
  number: 'Lõpeta reaga kujul "Vastus: X", kus X on arv.'
  span: >-
    Lõpeta reaga kujul "Vastus: X", kus X on lühim tekstist sõna-sõnalt kopeeritud fraas, mis küsimusele
    vastab.
  short: 'Lõpeta reaga kujul "Vastus: X", kus X on ainult vastus, võimalikult väheste sõnadega.'
  math: 'Lõpeta reaga kujul "Vastus: \boxed{X}", kus X on tulemus LaTeX-is.'
  open: >-
    Lõpeta oma täieliku vastusega küsijale, eesti keeles, märgendite <answer> ja </answer> vahel. Midagi muud
    ta ei näe.
  question: Küsimus
  context: Tekst
  cause: Mis oli selle põhjus?
  effect: Mis selle tagajärjel juhtus?
