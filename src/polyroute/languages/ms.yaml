# Model-written. en.yaml explains the fields.
name: Malay
resource: mid
cues: [jawapan*, pilihan yang betul, pilihan yang tepat, saya memilih]
links: [ialah, adalah, iaitu, yang, betul, tepat, paling, akhir*, pilihan]
after_letters: [ialah, adalah, kerana]
verdicts: [jadi, oleh itu, maka, kesimpulannya, betul, tepat, paling]
negations: [tidak, bukan, salah, kurang]
conjunctions: [tetapi, kerana, manakala, walaupun]
refusals: [tidak dapat menjawab, tidak dapat ditentukan, maklumat tidak mencukupi, tidak cukup maklumat,
  tidak tahu]
hedges: [mungkin, andaikan, kira-kira, namun]
corrections: [tunggu, pembetulan, maaf, sebenarnya]
denials: [bukan, bukanlah]
denials_after: [salah, bukan]
denial_ends: [sebaliknya, hanya]
ands: [dan]
ors: [atau]
thans: [daripada]
fractions: {setengah: 0.5}
scores: [skor, markah]
bounds: [lebih daripada, kurang daripada]
prompts:
  native: >-
    Jawab soalan berikut dalam bahasa Melayu, dalam dua bahagian. Mula-mula, tulis "Penaakulan:" dan fikirkan
    langkah demi langkah. Selepas itu barulah berikan jawapannya.
  scot: >-
    Jawab soalan berikut dalam bahasa Melayu, dalam tiga bahagian. Mula-mula, tulis "Strategi:" dan nyatakan
    strategi yang paling berkesan untuk menyelesaikannya. Kemudian tulis "Penaakulan:" dan gunakannya langkah demi
    langkah. Selepas itu barulah berikan jawapannya.
  direct: >-
    Jawab soalan berikut. Berikan jawapan sahaja, tanpa apa-apa sebelum atau selepasnya. Jika ada pilihan,
    berikan huruf pilihan yang betul sahaja.
  choice: 'Akhiri dengan satu baris dalam bentuk "Jawapan: X", dengan X ialah huruf pilihan yang betul.'
  number: 'Akhiri dengan satu baris dalam bentuk "Jawapan: X", dengan X ialah satu nombor.'
  span: >-
    Akhiri dengan satu baris dalam bentuk "Jawapan: X", dengan X ialah frasa terpendek, disalin tepat daripada
    petikan, yang menjawab soalan.
  short: 'Akhiri dengan satu baris dalam bentuk "Jawapan: X", dengan X ialah jawapan sahaja, seringkas mungkin.'
  math: 'Akhiri dengan satu baris dalam bentuk "Jawapan: \boxed{X}", dengan X ialah hasilnya dalam LaTeX.'
  open: >-
    Akhiri dengan jawapan lengkap anda kepada orang yang bertanya, dalam bahasa Melayu, di antara <answer> dan
    </answer>. Dia tidak akan melihat apa-apa yang lain.
  question: Soalan
  context: Petikan
  cause: Apakah puncanya?
  effect: Apakah yang berlaku akibatnya?
