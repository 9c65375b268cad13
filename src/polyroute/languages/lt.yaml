# Model-written. en.yaml explains the fields.
name: Lithuanian
resource: mid
cues: [atsakymas, galutinis rezultatas, teisingas variantas, teisingas pasirinkimas, renkuosi]
links: [yra, būtų, bus, variantas, raidė, į klausimą]
after_letters: [yra, nes, variantas]
verdicts: [todėl, taigi, vadinasi, teising*, geriausi*, labiausiai]
negations: [ne, nėra, neteising*, klaiding*, mažiau]
conjunctions: [bet, tačiau, nes, kadangi, nors]
refusals: [negaliu, neįmanoma nustatyti, nepakanka informacijos, daugiau informacijos, nežinau]
hedges: [galbūt, tikriausiai, tarkime, maždaug, tačiau]
corrections: [palauk*, pataisymas, klaida, atsiprašau, iš tikrųjų]
denials: [ne, nėra, nebuvo, vietoj]
denials_after: [nėra, neteising*]
denial_ends: [o, tik, iki]
ands: [ir]
ors: [ar, arba]
thans: [nei, negu, už]
fractions: {su puse: 0.5}
scores: [balas, įvertinimas]
prompts:
  native: >-
    Atsakyk į šį klausimą lietuviškai, dviem dalimis. Pirmiausia parašyk "Samprotavimas:" ir mąstyk žingsnis po
    žingsnio. Tik tada pateik atsakymą.
  scot: >-
    Atsakyk į šį klausimą lietuviškai, trimis dalimis. Pirmiausia parašyk "Strategija:" ir įvardyk veiksmingiausią
    sprendimo strategiją. Tada parašyk "Samprotavimas:" ir taikyk ją žingsnis po žingsnio. Tik tada pateik atsakymą.
  direct: >-
    Atsakyk į šį klausimą. Pateik tik atsakymą, nieko nerašydamas prieš jį ar po jo. Jei yra variantų, pateik
    tik teisingo varianto raidę.
  choice: 'Užbaik eilute "Atsakymas: X", kur X yra teisingo varianto raidė.'
  number: 'Užbaik eilute "Atsakymas: X", kur X yra skaičius.'
  span: >-
    Užbaik eilute "Atsakymas: X", kur X yra trumpiausia pažodžiui iš teksto nukopijuota frazė, atsakanti į
    klausimą.
  short: 'Užbaik eilute "Atsakymas: X", kur X yra vien atsakymas, kuo mažiau žodžių.'
  math: 'Užbaik eilute "Atsakymas: \boxed{X}", kur X yra rezultatas LaTeX formatu.'
  open: Užbaik išsamiu atsakymu klausėjui, lietuviškai, tarp <answer> ir </answer>. Nieko kito jis nematys.
  question: Klausimas
  context: Tekstas
  cause: Kokia buvo priežastis?
  effect: Kas dėl to nutiko?
