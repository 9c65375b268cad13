# Model-written. en.yaml explains the fields.
name: Swedish
resource: high
articles: [en, ett, den, det, de]
cues: [svar, svaret, slutsvar, slutresultat*, rätt alternativ, rätta alternativet, korrekta alternativet,
  jag väljer]
links: [är, blir, vore, alltså, därför, alternativ, bokstaven, på frågan]
after_letters: [är, eftersom, verkar]
verdicts: [därför, alltså, således, sammanfattningsvis, rätt, rätta, korrekt*, bäst*, troligast*,
  mest sannolik*]
negations: [inte, ej, fel, felaktig*, mindre, osannolik*]
conjunctions: [men, medan, eftersom, även om]
refusals: [kan inte avgöra, kan inte besvara, går inte att avgöra, inte tillräckligt med information, vet inte]
hedges: [kanske, troligen, förmodligen, anta, ungefär, dock]
corrections: [vänta, rättelse, misstag, förlåt, egentligen]
denials: [inte, ej, istället för, till skillnad från]
denials_after: [är inte, var inte, är fel]
denial_ends: [utan, bara, förrän]
ands: [och]
ors: [eller]
thans: [än]
fractions: {och en halv: 0.5, och ett halvt: 0.5}
scores: [poäng, betyg]
bounds: [mer än, mindre än]
prompts:
  native: >-
    Besvara följande fråga på svenska, i två delar. Skriv först "Resonemang:" och tänk steg för steg. Ge svaret
    först därefter.
  scot: >-
    Besvara följande fråga på svenska, i tre delar. Skriv först "Strategi:" och ange den mest effektiva strategin
    för att lösa den. Skriv sedan "Resonemang:" och tillämpa den steg för steg. Ge svaret först därefter.
  direct: >-
    Besvara följande fråga. Ge bara svaret, utan något före eller efter. Om det finns alternativ, ge bara
    bokstaven för det rätta.
  choice: 'Avsluta med en rad på formen "Svar: X", där X är bokstaven för det rätta alternativet.'
  number: 'Avsluta med en rad på formen "Svar: X", där X är ett tal.'
  span: >-
    Avsluta med en rad på formen "Svar: X", där X är den kortaste fras, ordagrant hämtad ur texten, som
    besvarar frågan.
  short: 'Avsluta med en rad på formen "Svar: X", där X är enbart svaret, med så få ord som möjligt.'
  math: 'Avsluta med en rad på formen "Svar: \boxed{X}", där X är resultatet i LaTeX.'
  open: >-
    Avsluta med ditt fullständiga svar till den som frågade, på svenska, mellan <answer> och </answer>.
    Personen ser inget annat.
  question: Fråga
  context: Text
  cause: Vad var orsaken?
  effect: Vad hände till följd av detta?
