# Model-written. en.yaml explains the fields.
name: Turkish
resource: high
articles: [bir]
cues: [cevap, cevabı, cevabım, cevabımız, yanıt, yanıtı, yanit, doğru seçenek, doğru şık, nihai sonuç]
links: [ise, şudur, şöyledir, seçenek, şık]
after_letters: [şıkkı*, seçeneği*, olmalı*, olur, olacak*, çünkü, doğru*]
verdicts: [bu nedenle, dolayısıyla, bu yüzden, sonuç olarak, o halde, doğru*, en uygun, en iyi, daha olası]
negations: [değil*, yanlış*, hatalı*, olamaz, daha az]
conjunctions: [ama, ancak, fakat, çünkü, oysa]
refusals: [yeterli bilgi, daha fazla bilgi, belirlenemez, hesaplanamaz, cevaplayamam, bilmiyorum, mümkün değil*]
hedges: [belki, muhtemelen, varsay*, yaklaşık, ancak]
corrections: [bekle*, düzeltme, hata, özür, pardon, aslında]
denials_after: [değil*, yanlış*, olamaz, yerine]
denial_ends: [sadece, yalnızca]
asides_after: ["'in çağdaş*", "'ın çağdaş*", "'un çağdaş*", "'ün çağdaş*", "'nin çağdaş*", "'nın çağdaş*"]
ands: [ve, ile, tam]
ors: [veya, ya da, yoksa]
fractions: {buçuk: 0.5}
scores: [puan, skor, puanı]
bounds_after: ["'den fazla", "'dan fazla", "'ten fazla", "'tan fazla", "'den az", "'dan az"]
prompts:
  native: >-
    Aşağıdaki soruyu Türkçe olarak, iki bölümde yanıtla. Önce "Akıl yürütme:" yaz ve adım adım düşün. Cevabı ancak
    bundan sonra ver.
  scot: >-
    Aşağıdaki soruyu Türkçe olarak, üç bölümde yanıtla. Önce "Strateji:" yaz ve soruyu çözmek için en etkili
    stratejiyi belirt. Sonra "Akıl yürütme:" yaz ve onu adım adım uygula. Cevabı ancak bundan sonra ver.
  direct: >-
    Aşağıdaki soruyu yanıtla. Öncesine ya da sonrasına hiçbir şey eklemeden yalnızca cevabı ver. Seçenekler
    varsa yalnızca doğru olanın harfini ver.
  choice: '"Cevap: X" biçiminde bir satırla bitir; burada X, doğru seçeneğin harfidir.'
  number: '"Cevap: X" biçiminde bir satırla bitir; burada X, bir sayıdır.'
  span: >-
    "Cevap: X" biçiminde bir satırla bitir; burada X, metinden aynen alınan ve soruyu yanıtlayan en kısa
    ifadedir.
  short: '"Cevap: X" biçiminde bir satırla bitir; burada X, olabildiğince az sözcükle yalnızca cevaptır.'
  math: '"Cevap: \boxed{X}" biçiminde bir satırla bitir; burada X, LaTeX ile yazılmış sonuçtur.'
  open: >-
    Soruyu sorana vereceğin tam yanıtı Türkçe olarak <answer> ile </answer> arasına yazarak bitir. O kişi
    başka hiçbir şey görmeyecek.
  question: Soru
  context: Metin
  cause: Bunun nedeni neydi?
  effect: Bunun sonucunda ne oldu?
