# Model-written. en.yaml explains the fields.
name: Azerbaijani
resource: low
cues: [cavab, cavabı, cavabım, cavabımız, düzgün variant, doğru variant, düzgün seçim, doğru seçim, yekun nəticə]
questions: [məsələ]
links: [isə, budur, belədir, variant, variantı, seçim, yalnız]
after_letters: [variant*, bənd*, seçim*, olmalı*, olur, olacaq*, çünki, düzgün*, doğru*]
verdicts: [deməli, beləliklə, buna görə, ona görə, nəticədə, nəticə olaraq, düzgün*, doğru*, ən uyğun]
negations: [deyil*, səhv*, yanlış*, ola bilməz, uyğun gəlmir]
conjunctions: [amma, lakin, ancaq, çünki, halbuki]
refusals: [kifayət qədər məlumat, əlavə məlumat lazım*, müəyyən etmək mümkün deyil*, cavab verə bilmirəm, bilmirəm]
hedges: [bəlkə, ehtimal ki, fərz edək, təxminən, lakin]
corrections: [gözlə, düzəliş, üzr istəyirəm, bağışlayın]
denials_after: [deyil*, səhv*, yanlış*, ola bilməz, əvəzinə]
denial_ends: [yalnız, təkcə]
ands: [və, ilə, tam]
ors: [və ya, yaxud, yoxsa]
fractions: {yarım: 0.5}
scores: [bal, qiymət]
prompts:
  native: >-
    Aşağıdakı suala Azərbaycan dilində, iki hissədə cavab ver. Əvvəlcə "Mühakimə:" yaz və addım-addım düşün. Cavabı
    yalnız bundan sonra ver.
  scot: >-
    Aşağıdakı suala Azərbaycan dilində, üç hissədə cavab ver. Əvvəlcə "Strategiya:" yaz və ən səmərəli həll
    strategiyasını bildir. Sonra "Mühakimə:" yaz və onu addım-addım tətbiq et. Cavabı yalnız bundan sonra ver.
  direct: >-
    Aşağıdakı suala cavab ver. Əvvəlinə və sonuna heç nə əlavə etmədən yalnız cavabı yaz. Variantlar varsa,
    yalnız düzgün variantın hərfini yaz.
  choice: '"Cavab: X" şəklində bir sətirlə bitir; burada X düzgün variantın hərfidir.'
  number: '"Cavab: X" şəklində bir sətirlə bitir; burada X ədəddir.'
  span: >-
    "Cavab: X" şəklində bir sətirlə bitir; burada X mətndən olduğu kimi götürülmüş və suala cavab verən ən qısa
    ifadədir.
  short: '"Cavab: X" şəklində bir sətirlə bitir; burada X mümkün qədər az sözlə yalnız cavabdır.'
  math: '"Cavab: \boxed{X}" şəklində bir sətirlə bitir; burada X LaTeX ilə yazılmış nəticədir.'
  open: >-
    Sonda sualı verən şəxsə tam cavabını Azərbaycan dilində <answer> və </answer> arasında yaz. O, başqa heç nə
    görməyəcək.
  question: Sual
  context: Mətn
  cause: Bunun səbəbi nə idi?
  effect: Nəticədə nə baş verdi?
