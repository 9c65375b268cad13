# function(question, answer, references) returns a score from 0 to 1, or None to leave a reply ungraded.
# With `reference=ROUTE`, `references` holds that route's answer.
_target_: polyroute.generation.grading.FunctionGrader
function: ???             # MODULE.NAME, on PYTHONPATH
