# Model-written. en.yaml explains the fields.
name: Indonesian
resource: mid
stanza: id
numerals: [nol, satu, dua, tiga, empat, lima, enam, tujuh, delapan, sembilan, sepuluh]
multipliers: {seribu: 1000, sejuta: 1000000}
cues: [jawaban*, jawab, pilihan yang benar, pilihan yang tepat, saya memilih]
questions: [soal]
links: [adalah, ialah, yaitu, yang, benar, tepat, paling, akhir*, pilihan, opsi]
after_letters: [adalah, karena]
verdicts: [jadi, oleh karena itu, maka, benar, tepat, paling]
negations: [tidak, bukan, salah, kurang]
conjunctions: [tetapi, karena, sedangkan]
refusals: [tidak dapat menjawab, tidak bisa menjawab, tidak dapat ditentukan, tidak cukup informasi, tidak tahu]
hedges: [mungkin, asumsi*, sekitar, kira-kira, namun]
corrections: [tunggu, koreksi, maaf, sebenarnya]
denials: [bukan, bukanlah, alih-alih]
denials_after: [salah, bukan]
denial_ends: [melainkan, tapi, hanya]
asides: [sezaman dengan, mirip dengan, teman, saingan]
ands: [dan]
ors: [atau]
thans: [daripada, dari]
fractions: {setengah: 0.5}
scores: [skor, nilai]
bounds: [lebih dari, kurang dari]
prompts:
  native: >-
    Jawablah pertanyaan berikut dalam bahasa Indonesia, dalam dua bagian. Pertama, tulis "Penalaran:" dan
    berpikirlah langkah demi langkah. Baru setelah itu berikan jawabannya.
  scot: >-
    Jawablah pertanyaan berikut dalam bahasa Indonesia, dalam tiga bagian. Pertama, tulis "Strategi:" dan sebutkan
    strategi yang paling efektif untuk menyelesaikannya. Lalu tulis "Penalaran:" dan terapkan langkah demi langkah.
    Baru setelah itu berikan jawabannya.
  direct: >-
    Jawablah pertanyaan berikut. Berikan jawabannya saja, tanpa apa pun sebelum atau sesudahnya. Jika ada
    pilihan, berikan huruf pilihan yang benar saja.
  choice: 'Akhiri dengan satu baris berbentuk "Jawaban: X", dengan X adalah huruf pilihan yang benar.'
  number: 'Akhiri dengan satu baris berbentuk "Jawaban: X", dengan X adalah sebuah angka.'
  span: >-
    Akhiri dengan satu baris berbentuk "Jawaban: X", dengan X adalah kutipan terpendek, disalin persis dari
    bacaan, yang menjawab pertanyaan.
  short: 'Akhiri dengan satu baris berbentuk "Jawaban: X", dengan X adalah jawabannya saja, sesingkat mungkin.'
  math: 'Akhiri dengan satu baris berbentuk "Jawaban: \boxed{X}", dengan X adalah hasilnya dalam LaTeX.'
  open: >-
    Akhiri dengan jawaban lengkap untuk penanya, dalam bahasa Indonesia, di antara <answer> dan </answer>.
    Penanya tidak akan melihat yang lain.
  question: Pertanyaan
  context: Bacaan
  cause: Apa penyebabnya?
  effect: Apa yang terjadi sebagai akibatnya?
