# Model-written. en.yaml explains the fields.
name: Vietnamese
resource: high
multipliers: {ngàn: 1000, tỉ: 1000000000}
cues: [đáp án, đáp số, câu trả lời, trả lời, kết quả cuối cùng, lựa chọn đúng, phương án đúng, tôi chọn]
links: [là, sẽ là, chính là, đúng, nhất, chính xác, cuối cùng, phương án, lựa chọn, cho câu hỏi]
after_letters: [là, vì, đúng, bởi vì]
verdicts: [vì vậy, do đó, vậy, kết luận, đúng, chính xác, phù hợp nhất, hợp lý hơn, hợp lý nhất]
negations: [không, sai, ít có khả năng]
conjunctions: [nhưng, trong khi, vì, bởi vì, mặc dù, không phải]
refusals: [không thể xác định, không thể trả lời, không thể tính, không đủ thông tin, thêm thông tin,
  không biết]
hedges: [có lẽ, có thể, giả sử, khoảng, tuy nhiên]
corrections: [khoan, đợi đã, đính chính, nhầm, xin lỗi, thực ra]
denials: [không phải, thay vì]
denials_after: [sai, là sai, không đúng, không phải là]
denial_ends: [mà, chỉ]
ands: [và]
ors: [hoặc, hay]
thans: [hơn]
fractions: {rưỡi: 0.5}
scores: [điểm, điểm số]
bounds: [nhiều hơn, ít hơn, lớn hơn, nhỏ hơn]
prompts:
  native: >-
    Hãy trả lời câu hỏi sau bằng tiếng Việt, gồm hai phần. Trước tiên, hãy viết "Lập luận:" và suy nghĩ từng bước.
    Sau đó mới đưa ra đáp án.
  scot: >-
    Hãy trả lời câu hỏi sau bằng tiếng Việt, gồm ba phần. Trước tiên, hãy viết "Chiến lược:" và nêu chiến lược giải
    hiệu quả nhất. Tiếp theo, viết "Lập luận:" và áp dụng chiến lược ấy từng bước. Sau đó mới đưa ra đáp án.
  direct: >-
    Hãy trả lời câu hỏi sau. Chỉ đưa ra đáp án, không viết gì trước hay sau. Nếu có các lựa chọn, chỉ đưa ra
    chữ cái của lựa chọn đúng.
  choice: 'Hãy kết thúc bằng một dòng có dạng "Đáp án: X", trong đó X là chữ cái của lựa chọn đúng.'
  number: 'Hãy kết thúc bằng một dòng có dạng "Đáp án: X", trong đó X là một con số.'
  span: >-
    Hãy kết thúc bằng một dòng có dạng "Đáp án: X", trong đó X là cụm từ ngắn nhất, chép nguyên văn từ đoạn
    văn, trả lời được câu hỏi.
  short: 'Hãy kết thúc bằng một dòng có dạng "Đáp án: X", trong đó X là riêng đáp án, ngắn gọn nhất có thể.'
  math: 'Hãy kết thúc bằng một dòng có dạng "Đáp án: \boxed{X}", trong đó X là kết quả viết bằng LaTeX.'
  open: >-
    Hãy kết thúc bằng câu trả lời đầy đủ cho người hỏi, bằng tiếng Việt, đặt giữa <answer> và </answer>. Họ sẽ
    không thấy gì khác.
  question: Câu hỏi
  context: Đoạn văn
  cause: Nguyên nhân là gì?
  effect: Kết quả là điều gì đã xảy ra?
