# Model-written. en.yaml explains the fields.
name: Dutch
resource: high
articles: [de, het, een]
cues: [antwoord, eindantwoord, eindresultaat, juiste optie, correcte optie, juiste keuze, ik kies]
links: [is, luidt, zou zijn, dus, daarom, optie, letter, op de vraag, op deze vraag]
after_letters: [is, omdat, want, lijkt]
verdicts: [daarom, dus, kortom, concluderend, juist*, correct*, beste, waarschijnlijk*]
negations: [niet, geen, onjuist*, fout*, minder, onwaarschijnlijk*]
conjunctions: [maar, terwijl, omdat, want, hoewel]
refusals: [niet bepalen, niet beantwoorden, niet berekenen, niet genoeg informatie, onvoldoende informatie,
  weet het niet]
hedges: [misschien, waarschijnlijk, mogelijk, aangenomen, ongeveer, echter]
corrections: [wacht, correctie, vergissing, excuses, eigenlijk]
denials: [niet, geen, in plaats van, in tegenstelling tot]
denials_after: [is niet, was niet, is fout, is onjuist]
denial_ends: [alleen, pas, tot, ver]
asides: [tijdgenoot van, tijdgenote van, rivaal van, vriend van, vriendin van, stijl van]
ands: [en]
ors: [of]
thans: [dan]
fractions: {en een half: 0.5, eneenhalf: 0.5, ënhalf: 0.5}
scores: [cijfer, beoordeling]
bounds: [meer dan, minder dan]
prompts:
  native: >-
    Beantwoord de volgende vraag in het Nederlands, in twee delen. Schrijf eerst "Redenering:" en denk stap voor
    stap na. Geef pas daarna het antwoord.
  scot: >-
    Beantwoord de volgende vraag in het Nederlands, in drie delen. Schrijf eerst "Strategie:" en noem de meest
    effectieve strategie om haar op te lossen. Schrijf dan "Redenering:" en pas die stap voor stap toe. Geef pas
    daarna het antwoord.
  direct: >-
    Beantwoord de volgende vraag. Geef alleen het antwoord, zonder iets ervoor of erna. Als er opties zijn,
    geef dan alleen de letter van de juiste.
  choice: 'Eindig met een regel van de vorm "Antwoord: X", waarbij X staat voor de letter van de juiste optie.'
  number: 'Eindig met een regel van de vorm "Antwoord: X", waarbij X staat voor een getal.'
  span: >-
    Eindig met een regel van de vorm "Antwoord: X", waarbij X staat voor het kortste letterlijk uit de tekst
    overgenomen fragment dat de vraag beantwoordt.
  short: >-
    Eindig met een regel van de vorm "Antwoord: X", waarbij X staat voor alleen het antwoord, in zo weinig
    mogelijk woorden.
  math: 'Eindig met een regel van de vorm "Antwoord: \boxed{X}", waarbij X staat voor het resultaat in LaTeX.'
  open: >-
    Eindig met je volledige antwoord aan de vraagsteller, in het Nederlands, tussen <answer> en </answer>. Die
    krijgt verder niets te zien.
  question: Vraag
  context: Tekst
  cause: Wat was de oorzaak?
  effect: Wat gebeurde er als gevolg daarvan?
