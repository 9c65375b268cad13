# Model-written. en.yaml explains the fields.
name: Serbian
resource: high
letters: [АБВГДЂЕЖЗИ]
multipliers: {hiljada: 1000, hiljade: 1000, milion: 1000000, miliona: 1000000}
cues: [одговор, odgovor, тачна опција, tačna opcija, коначан резултат, konačan rezultat]
links: [је, je, гласи, glasi, би био, bi bio, дакле, dakle, опција, opcija, под, pod, на питање, na pitanje]
after_letters: [је, je, jer]
verdicts: [дакле, dakle, стога, stoga, према томе, prema tome, тачн*, tačn*, тачан, tačan, најбољ*, najbolj*]
negations: [не, ne, није, nije, нетач*, netač*, погреш*, pogreš*]
conjunctions: [али, ali, док, dok, јер, jer, иако, iako]
refusals: [не могу да одговорим, ne mogu da odgovorim, није могуће, nije moguće, довољно информација,
  dovoljno informacija, не знам, ne znam]
hedges: [можда, možda, вероватно, verovatno, претпостав*, pretpostav*, међутим, međutim]
corrections: [чекај*, čekaj*, исправка, ispravka, грешка, greška, заправо, zapravo]
denials: [не, ne, није, nije, уместо, umesto]
denials_after: [није, nije]
denial_ends: [већ, već, него, nego, само, samo]
ands: [и, i]
ors: [или, ili]
thans: [од, od]
fractions: {и по: 0.5, i po: 0.5}
scores: [оцена, ocena]
prompts:
  native: >-
    Одговори на следеће питање на српском језику, у два дела. Прво напиши "Размишљање:" и размишљај корак по корак.
    Тек онда дај одговор.
  scot: >-
    Одговори на следеће питање на српском језику, у три дела. Прво напиши "Стратегија:" и наведи најефикаснију
    стратегију за решавање. Затим напиши "Размишљање:" и примени је корак по корак. Тек онда дај одговор.
  direct: >-
    Одговори на следеће питање. Наведи само одговор, без ичега пре или после њега. Ако постоје опције, наведи
    само латинично слово тачне.
  choice: 'Заврши редом у облику "Одговор: X", где је X латинично слово тачне опције.'
  number: 'Заврши редом у облику "Одговор: X", где је X број.'
  span: >-
    Заврши редом у облику "Одговор: X", где је X најкраћи део, дословно преузет из текста, који одговара на
    питање.
  short: 'Заврши редом у облику "Одговор: X", где је X само одговор, у што мање речи.'
  math: 'Заврши редом у облику "Одговор: \boxed{X}", где је X резултат у LaTeX-у.'
  open: >-
    Заврши потпуним одговором особи која је питала, на српском језику, између <answer> и </answer>. Она неће
    видети ништа друго.
  question: Питање
  context: Текст
  cause: Шта је био узрок?
  effect: Шта се десило као последица?
