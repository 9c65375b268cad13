# Model-written. en.yaml explains the fields.
name: Igbo
resource: low
numerals: [efu, otu, abụọ, atọ, anọ, ise, isii, asaa, asatọ, itoolu, iri]
cues: [azịza, aziza, azịzà, nhọrọ ziri ezi]
links: [bụ, bu, ya, ahụ, ziri ezi, ikpeazụ, ga-abụ, nhọrọ]
after_letters: [bụ, "n'ihi"]
verdicts: [ya mere, "n'ihi ya", ziri ezi, kacha]
negations: [abụghị, ezighi ezi, ezighị ezi]
conjunctions: [mana, "n'ihi na", ebe]
refusals: [amaghị m, enweghị m ike, enweghị ozi zuru ezu]
hedges: [ikekwe, eleghị anya, ihe dị ka, otú ọ dị]
corrections: [chere, ndo, mmezi]
denials: [abụghị]
denial_ends: [kama]
ands: [na]
ors: [ma ọ bụ]
thans: [karịa]
fractions: {na ọkara: 0.5}
scores: [akara]
prompts:
  native: >-
    Zaa ajụjụ na-esonụ n'asụsụ Igbo, n'akụkụ abụọ. Buru ụzọ dee "Echiche:" ma chee echiche otu nzọụkwụ n'otu oge.
    Nye azịza naanị mgbe nke ahụ gasịrị.
  scot: >-
    Zaa ajụjụ na-esonụ n'asụsụ Igbo, n'akụkụ atọ. Buru ụzọ dee "Atụmatụ:" ma kwuo ụzọ kacha mma a ga-esi dozie ya.
    Mgbe ahụ, dee "Echiche:" ma jiri ya rụọ ọrụ otu nzọụkwụ n'otu oge. Nye azịza naanị mgbe nke ahụ gasịrị.
  direct: >-
    Zaa ajụjụ na-esonụ. Nye naanị azịza, etinyela ihe ọ bụla n'ihu ma ọ bụ n'azụ ya. Ọ bụrụ na e nwere nhọrọ,
    nye naanị mkpụrụedemede nke ziri ezi.
  choice: 'Jiri ahịrị dị ka "Azịza: X" mechie, ebe X bụ mkpụrụedemede nke nhọrọ ziri ezi.'
  number: 'Jiri ahịrị dị ka "Azịza: X" mechie, ebe X bụ ọnụọgụ.'
  span: >-
    Jiri ahịrị dị ka "Azịza: X" mechie, ebe X bụ nkebi okwu kacha mkpụmkpụ e depụtaghachiri kpọmkwem n'ederede
    ahụ nke na-aza ajụjụ ahụ.
  short: 'Jiri ahịrị dị ka "Azịza: X" mechie, ebe X bụ naanị azịza ahụ, n''okwu ole na ole.'
  math: 'Jiri ahịrị dị ka "Azịza: \boxed{X}" mechie, ebe X bụ ihe ọ rụpụtara, na LaTeX.'
  open: >-
    Jiri azịza gị zuru ezu nye onye jụrụ ajụjụ mechie, n'asụsụ Igbo, n'etiti <answer> na </answer>. Ọ gaghị
    ahụ ihe ọzọ.
  question: Ajụjụ
  context: Ederede
  cause: Gịnị kpatara ya?
  effect: Gịnị mere n'ihi ya?
