"""Which English and Chinese words only present figures, and which pass judgement on them.

No list of judgements can be complete, so the test is the other way round: a sentence may be
repeated with new figures only if its words are known to be neutral. A word missing here stops a
replay that could have gone on. Neutral words can still add up to a claim, so each one that can
assert something must also be in `ASSERTS` or `OUTCOME`, which tie it to a renewed value.
"""

import re


def _pattern(english: str, chinese: str = "") -> re.Pattern[str]:
    whole = "|".join(word.replace("_", " ") for word in english.split())
    parts = [rf"(?<![A-Za-z])(?:{whole})(?![A-Za-z])", *chinese.split()]
    return re.compile("|".join(parts), re.IGNORECASE | re.MULTILINE)


_NEUTRAL = """
a an the this that these those it its is are was were be been being has have had do does did will
would can could may should of in on at to for from by with without per as and or if then so also
plus into across between during through about around approximately approx roughly versus vs against
compared comparing comparison compare respectively while whereas which who what when where here
there following follow we our us you your i my me they their them he she s ll ve re each every any
other such via using used use based according including include included incl excluding excl
together combined overall altogether whole entire full now current currently previous prior last
next earlier ago latest past today date day week month quarter year period time daily weekly
monthly quarterly yearly annual yoy mom wow ytd hour minute end ending ended start hello hi hey
dear team colleague boss everyone sir madam mr ms mrs dr regard sincerely cheer thank please kindly
attached attachment attaching enclosed find see let know question detail detailed information info
need needed request requested ask asked reply contact free feel reach out hope report reporting
summary overview update breakdown analysis review note table chart bar line pie graph figure number
data source file pdf csv xlsx docx html md txt sheet page section appendix list listed listing row
column record recorded entry item result metric key value amount total subtotal grand sum count
average mean avg share percent percentage pct point rate ratio growth change difference diff delta
gap variance margin sale sold sell selling revenue turnover income cost expense spend spent
spending price profit balance budget order unit piece quantity qty volume transaction invoice
payment pay due customer client account accounted accounting product category region regional city
country store branch shop department channel market area company business name id code no type
status description title subject method scope currency usd eur gbp cny rmb yuan dollar euro pound k
m bn thousand million billion come came coming bring brought make made making stand stood standing
reached reaching totalled totaled totalling totaling amounted contribute contributed contributing
contribution generate generated generating post posted book booked log logged deliver delivered
earn earned represent represented representing show shown showing showed give given gave cover
covered covering contain take took taken get got saw seen add added worth placed ship shipped send
sent save saved create created prepare prepared calculated computed rounded measured automatically
automatic performance vagus assistant finance live located query export exported new net gross tax
executive highlight finding conclusion introduction topic along alongside corresponding basis
calendar fiscal pulled drawn extracted filtered aggregated summed summarise summarize summarised
summarized summarises summarizes presents present provide provided supplied sorted document email
mail message copy version visual visualization help helpful further additional anything else
feedback comment analytic operation management stakeholder headline takeaway kpi definition formula
methodology denominated stated expressed go goes went moved moving changed movement set snapshot
glance split grouped closed finished registered achieved received handled processed apiece d
brief rundown recap walk call discuss anytime want wish
regarding rank ranking contributor
"""
_NEUTRAL_CHINESE = """
您好 你好 各位 大家 同事 领导 老板 团队 经理 尊敬 谢谢 感谢 此致 敬礼 顺祝 商祺 祝好 查收 查阅 审阅
参考 附件 详见 详情 详细 如下 以下 下面 如有 疑问 问题 随时 联系 告知 需要 报告 报表 周报 月报 日报
年报 简报 汇总 汇报 摘要 概览 概况 概述 总览 明细 分析 对比 比较 相比 同比 环比 同期 去年 今年 上年
本年 年度 季度 月度 月份 期间 日期 时间 今天 今日 当前 数据 来源 统计 口径 说明 备注 情况 结果 图表
表格 指标 项目 合计 总计 共计 小计 累计 总额 总数 总量 总体 整体 全部 金额 数量 数值 平均 均值 占比
比例 比重 份额 百分点 百分比 增长率 增长额 增幅 增速 增减 变化 变动 差额 差值 差距 相差 销售 销量
营收 收入 营业 成本 费用 支出 利润 价格 单价 余额 预算 业绩 订单 交易 发票 付款 客户 产品 商品 品类
类别 地区 区域 城市 门店 部门 渠道 市场 公司 企业 名称 编号 状态 单位 人民币 美元 其中 分别 实现
达到 完成 贡献 录得 生成 自动 发送 保存 整理 制作 包含 包括 根据 按照 涉及 覆盖 来自 我们 以及 已经
文件 邮件 计算 住在 现将 本周 上周 本月 上月 一周 分品类 柱状图 折线图 饼图 所示 可见 数字 内容
相关 信息 欢迎 反馈 回复 附上 此处 要点 结论 表现 总结 执行 主要 核心 关键 具体 过目 如需
告诉 知悉 批示 指正 排名 排行 序号 通报 简要
全月 全年 客单价 特此 位居
"""
_NEUTRAL_CHARACTERS = (
    "的了是为在有和与及或共约各每本上该这此其按于对从至到由中内年月日周第期元万亿千个"
    "笔单件条项家名种类份次台人额量数率占达计总请见附已将较比区表图分您我把给后"
)

JUDGEMENT = _pattern(
    r"""good great bad poor\w* strong\w* weak\w* solid healthy excellent impressive
    disappoint\w* better worse high low record-\w+ new_record a_record steady stable flat
    unchanged slight\w* significant\w* sharp\w* modest\w* major\w* minor\w* overdue late
    urgent\w* risk\w* concern\w* worr\w+ alert\w* warning critical exceed\w* beat\w* miss\w*
    outperform\w* underperform\w* lag\w* on_track
    above below over under within same equal\w* on_(?:the_)?(?:target|budget|plan|average|limit|\d)
    double\w* twice triple\w* half halved none nothing never not only still again both
    unusual\w* recommend\w* suggest\w* congrat\w* well_done approved? reject\w* passed fail\w*
    success\w* no_(?:\w+s|change|growth) soar\w* surg\w+
    plung\w+ slump\w*
    in_line than improv\w+ declin\w+""",
    """良好 强劲 疲软 亮眼 突出 优秀 不佳 稳定 平稳 持平 明显 显著 大幅 小幅 略 逾期 风险 异常
    超过 超出 达标 未 没有 不 无 建议 关注 翻 一半 过半 新高 新低 均(?=[有已为实在达]) 都 仅
    较[好差高低大小多少] 偏 紧急""",
)
# Words that present the value after them, and otherwise assert something of their own.
ASSERTS = _pattern(
    r"""ha[sd] have c[ao]me coming bring brought ma[dk]e making stands? stood reach(?:ed|es|ing)
    contribut(?:e[sd]?|ing) generat(?:es?|ing) posted booked logged deliver(?:s|ed)? earn(?:s|ed)?
    took take[sn]? g[eo]ts? saw seen added go goes went moved moving changed closed finished ended
    recorded registered achieved received hit met sold shipped placed handled processed every
    as what such no new due worth""",
    "实现 达到? 完成 贡献 录得 全部 来自",
)
# Nouns that name the figure beside them, and otherwise say that there was such a thing.
OUTCOME = _pattern(
    r"""growth changes? difference gaps? variance movement profits? margins? budgets? targets?
    goals? plan quota average""",
    "增长率 增长额 增幅 增速 变化 变动 差额 差距 利润 预算 目标 计划 平均",
)
# What makes such a noun the topic of a title or a document, as in "profit by region".
AS_TOPIC = re.compile(
    r"(?i) (?:by|per|for|and|vs|rate|report|summary|figure|number|analysis|overview|breakdown)s?\b"
    r"|[与和及率表]|情况|报[告表]|分析|汇总|明细|对比|数据|如下"
)
# Words of a task that the model was to choose between, as in "mark each as ahead or behind".
ALTERNATIVES = re.compile(r"(?:\w+ ){1,2}or(?: \w+){1,2}|\w{1,4}(?:或者?|还是)\w{1,4}")
# The person who is greeted or who signs, and the number of a heading.
ADDRESS = re.compile(
    r"\A(?:(?:Hi|Hello|Hey|Dear)(?: (?:and|M[rs]s?\.|Dr\.|[A-Z][a-z]+)){1,3}(?=[,:!\n])"
    r"|(?:尊敬的)?\w{1,2}(?:总|经理|主任|老师|先生|女士)(?=[，：:,\n]|您?好))"
    r"|(?i:regards|sincerely|thanks|thank you|cheers|best|wishes),"
    r"\s+[A-Z]\w+(?: [A-Z]\w+)?(?=\n|\Z)"
    r"|\n(?:[小老]\w|\w{2,3}[部组处])\s*\Z|(?m:^[#* ]*[一二三四五六七八九十]、)"
)
# Phrases that have such a word, and judge nothing.
COURTESY = _pattern(
    r"""(?:best|kind|warm)_(?:regards|wishes) best(?=,\s*$)
    good_(?:morning|afternoon|evening|day)(?:_all)? (?:do_not|don't)_hesitate (?:hi|hello|dear)_all
    many(?=_thanks) as(?=_(?:of|follows|requested|well|an?_(?:pdf|file|table|attachment))\b)
    all_the_best all(?=_(?:figures|amounts|values|regions|products|\d)|:) in_all
    more(?=_detail|_info) (?:make|makes|made|making)_up just(?=_let|_reply) (?<=<)h\d (?<=</)h\d
    have_a_(?:good|great|nice)_(?:day|week|weekend) (?:broken|break|breaks)_down adds?_up
    (?<=\d)[TZ] (?:you'd|would)_like (?:you|we|I)_have(?=_(?:any|quest|attach)) reach_out for_every
    (?:happy|glad)(?=_to) (?:closer|deeper)_(?:look|dive) quick(?=_(?:r[eu]|summ|upd|over|note))
    same(?=_(?:period|month|week)) (?:day|week|month|quarter|year)[-_]over(?=[-_][dwmqy])
    (?<=%_)over(?=_last|_the_pr) over(?=_the_(?:past|last|period)) (?:find|see)_(?:above|below)
    ^below(?=_(?:is|are|you|please)\b) within(?=_\d+_(?:\w+_)?(?:day|hour))
    (?:table|chart|summary|breakdown|details|report|listed|shown)_(?:is_)?(?:above|below)
    figures_(?:above|below)(?=[.:,]|_show)""",
    "各位好 大家好 ^以上 更多(?=数据|信息|细节)",
)
# Words that are neutral in a title, but single out a row that they are said of.
EMPHASIS = _pattern(r"key highlight\w* headline", "主要 核心 关键 要点")
# Signs that compare values or draw their size. A tag, an arrow, a quote and a bullet do neither.
DRAWING = re.compile(
    r"[≤≥≫≪＜＞↗↘⬆⬇\u2580-\u259f]|<(?![A-Za-z/!-])|(?<![-=])>|[\u25a0-\u25ff]|#{3,}"
    r"|[(（][-+−][)）]"
)
LAYOUT = re.compile(r"</?(?:html|body|div|p|br|ul|ol|li|table|thead|tbody|tr|td|th|h\d) ?/?>")
MARKUP = re.compile(r"</?[A-Za-z!][^<>]*>|^[\s>#]*[\u25a0-\u25ff](?= )|^[\s>#]+")
# What the user asked to depend on the data: a limit that rows must pass, or a condition.
LIMIT = re.compile(
    r"(?i)(?:\b(?:above|over|below|under|exceed\w*|(?:more|less|fewer|greater|higher|lower) than"
    r"|at (?:least|most)|top|bottom)|超过|[大小高低多少]于|不足|至少|[<>≤≥]=?|(?<![提之目以])前)"
    r" ?[$€£¥￥]?\d(?:[\d,.]*\d)?(?: ?[%万亿千]|[km]\b)?|\d(?:[\d,.]*\d)?[%万亿千]?\w?以[上下]"
)
NOT_A_LIMIT = re.compile(
    r"(?i) ?(?:(?:word|character|sentence|line|page|hour|day|week|month|year)s?\b"
    r"|个?[字页天周月年])"
)
PROVISO = re.compile(r"(?i)(?:\b(?:if|unless)\b|如果|若)(?:[^.,;。，；\n]|[.,](?=\d))*")
WHICH_ROWS = re.compile(r"(?i)\b(?:that|which|whose|who)(?: \w+){1,3}|\w{2,4}的")
BY_SIZE = re.compile(
    r"(?i)\brank|\b(?:high|low|larg|small|bigg|b)est (?:first|to)\b|(?:de|a)scending"
    r"|\b(?:sort|order)(?:ed)? (?:\w+ ){0,2}by (?!name)(\w+)"
    r"|[从由][高低大小多少]到|排[名行]|[升降]序"
)
ANSWER = re.compile(r"(?i)(?:^|[:：?？])[ *]*(?:yes|no|是|否)[ *.。]*$")
OF_THE_DATA = _pattern(
    r"\d+ any\w* negative zero empty missing overdue target budget",
    "任何 某 负 零 逾期 目标 预算 亏",
)
# A sentence with no value in it must be about the document, or else it is about the data.
ABOUT_THE_DOCUMENT = _pattern(
    r"""report\w* attach\w+ enclosed table chart graph source file pdf follow\w* here below summary
    breakdown details? data figures amounts values numbers calculated computed within_\d+""",
    "报告 汇报 报表 周报 月报 附件 如下 以下 来源 单位 口径 图 下表 详见 数据 统计 [天日]内",
)
POLITE = _pattern(
    r"please kindly thanks? regards sincerely dear hello hi hey cheers let_me_know questions?"
    r" (?:happy|glad)_to",
    "如有 谢谢 尊敬 您好 你好 各位 大家好 查收 感谢 查阅 请",
)
MOST = _pattern(
    r"""(?:best|top|strongest)(?:[-_](?:perform|sell)(?:er|ing)|-\w+)? top(?:ped|s) highest
    largest biggest most fastest(?:-growing)? greatest leads? led leader leading maximum max peak
    winner first_place""",
    "最[高多大好佳快强] 第一名? 居首 榜首 领先(?!\\d) 冠军 领跑",
)
LEAST = _pattern(
    r"""(?:worst|lowest|weakest)(?:[-_]perform(?:er|ing))? smallest least fewest slowest bottom
    minimum min last_place trail(?:s|ed)(?=_at|_with)""",
    "最[低少小差慢弱] 垫底 末位",
)
SECOND = _pattern(
    r"followed_by second(?:[-_](?:best|highest|largest|place))? runner-up", "其次 第二名?"
)

# Each word for a rise, with the word that takes its place after a fall.
TRENDS = [
    pair.replace("_", " ").split("/")
    for pair in [
        "up/down",
        "rose/fell",
        "grew/fell",
        "increased/decreased",
        "an_increase/a_decrease",
        "increase/decrease",
        "increasing/decreasing",
        "rise/fall",
        "rising/falling",
        "growing/falling",
        "risen/fallen",
        "grown/fallen",
        "rose/dropped",
        "grew/declined",
        "grew/shrank",
        "gained/lost",
        "gain/loss",
        "climbed/dropped",
        "rise/drop",
        "rise/decline",
        "higher_than/lower_than",
        "higher/lower",
        "more_than/less_than",
        "more/less",
        "more/fewer",
        "ahead_of/behind",
        "▲/▼",
        "↑/↓",
        "📈/📉",
        "增长/下降",
        "增加/减少",
        "上升/下降",
        "上涨/下跌",
        "提高/降低",
        "提升/下滑",
        "高出/低出",
        "高于/低于",
        "多/少",
        "高/低",
    ]
]
TREND = _pattern(
    " ".join(
        sorted({w.replace(" ", "_") for p in TRENDS for w in p if w.isascii()}, key=len)[::-1]
    ),
    "增长(?![率额]) 下降 增加 减少 上升 上涨 下跌 提高 降低 提升 下滑 高出 高于 低于 "
    "[多少高低](?=了?\\s?\\d) [▲▼↑↓📈📉]",
)
CHANGE = _pattern(
    r"growth change\w* diff\w* delta yoy mom wow gap variance increase fastest slowest",
    "增 变 差 同比 环比 最快 最慢",
)
# The words with which a text announces each kind of derived figure.
CUES = {
    "sum": _pattern(r"total\w* sum overall altogether combined in_all", "合计 总 共 累计 整体"),
    "mean": _pattern(r"averag\w+ mean avg", "均"),
    "share": _pattern(
        r"share account\w* of_(?:the_)?(?:total|all) contribut\w+ made_up", "占 份额 比重"
    ),
    "ratio": _pattern(r"per times x ratio averag\w+ each", "倍 每 均 单价"),
    "growth": re.compile(f"{CHANGE.pattern}|{TREND.pattern}", re.IGNORECASE),
    "difference": re.compile(f"{CHANGE.pattern}|{TREND.pattern}", re.IGNORECASE),
    "most": MOST,
    "least": LEAST,
}
COUNTED = re.compile(
    r"\s*(?:(?:rows?|items?|records?|entr(?:y|ies)|results?|lines?|categor(?:y|ies))\b|[个家项条名种类])"
)
ROUGHLY = _pattern(r"about around roughly approx\w* some", "约 ~ ≈")
# The names of arguments that say how to make a call, and not what the data is.
SETTING = re.compile(
    r"(?i)limit|offset|^page|timeout|width|height|size|depth|dpi|^max|^min|^top|^k$|^time$|index"
    r"|^start$|sheet|format|encoding|^mode$|zoom|seconds|retries|^element$|Element$"
)

_WORDS = frozenset(_NEUTRAL.split())
_CHINESE = re.compile("|".join(sorted(_NEUTRAL_CHINESE.split(), key=len, reverse=True)))
_HAN = r"[\u3400-\u9fff]"


def words_of(text: str) -> frozenset[str]:
    """Return the words of a name or a text, in lower case and singular, and its Chinese pairs."""
    latin = re.findall(r"[^\W\d_\u3400-\u9fff]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text))
    pairs = re.findall(f"(?=({_HAN}{{2}}))", text)
    return frozenset([*(singular(word.lower()) for word in latin), *pairs])


def singular(word: str) -> str:
    return re.sub(r"ies$", "y", word) if word.endswith("ies") else re.sub(r"(?<=\w\w)s$", "", word)


def is_neutral(word: str) -> bool:
    return word.lower() in _WORDS or singular(word.lower()) in _WORDS


def unknown_words(text: str, known: frozenset[str]) -> list[str]:
    """Return the words and pictographs of a text that are neither neutral nor among `known`."""
    latin = re.findall(r"[^\W\d_\u3400-\u9fff]+|[\u2600-\u27bf\U0001f300-\U0001faff]", text)
    unknown = [w for w in latin if not is_neutral(w) and singular(w.lower()) not in known]
    unknown = [w for w in unknown if w not in "📊📋📎📅📝"]
    for run in re.findall(f"{_HAN}+", text):
        covered = {n for found in _CHINESE.finditer(run) for n in range(*found.span())}
        covered |= {n + i for n in range(len(run)) if run[n : n + 2] in known for i in (0, 1)}
        unknown += [
            c for n, c in enumerate(run) if n not in covered and c not in _NEUTRAL_CHARACTERS
        ]
    return unknown
