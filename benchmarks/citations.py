"""The citation check on model-labelled sentences in the other language: -m benchmarks.citations"""

from collections import Counter

from vagus.agent.research.citations import check_report
from vagus.agent.research.evidence import Passage
from vagus.agent.research.similarity import CrossLanguageSimilarity

# For each passage, pairs of a true sentence and a false one.
CASES = {
    "Halden Marine was founded in September 1987 in Bergen. It employs 2,400 people. Sales reached "
    "1.2 billion euros in 2024. Exports rose by 18 percent. The company runs three shipyards. "
    "Its chief executive is a former naval officer. Each ferry carries up to 650 passengers.": [
        ("Halden Marine 于1987年9月在卑尔根成立。", "Halden Marine 于1987年6月在卑尔根成立。"),
        ("公司有两千四百名员工。", "公司有650名员工。"),
        ("2024年销售额达到12亿欧元。", "2024年销售额达到1.2亿欧元。"),
        ("出口增长了百分之十八。", "出口增长了百分之八十。"),
        ("该公司经营着三家造船厂。", "该公司经营着五家造船厂。"),
        ("首席执行官曾是一名海军军官。", "首席执行官因受贿被捕。"),
        ("每艘渡轮最多可载650名乘客。", "每艘渡轮最多可载2400名乘客。"),
        ("销售额为12亿欧元。", "销售额为12亿美元。"),
    ],
    "Staff get twenty days of paid leave. Probation lasts six months. Hotels are paid up to $180 a "
    "night. Claims must be filed within two weeks. Laptops are replaced after four years. "
    "Smoking is not allowed in the office. Parcels may weigh up to 2.5 kg.": [
        ("员工享有二十天带薪假期。", "员工享有三十天带薪假期。"),
        ("试用期为六个月。", "试用期为六周。"),
        ("酒店每晚最多报销180美元。", "酒店每晚最多报销180元。"),
        ("报销申请须在14天内提交。", "报销申请须在20天内提交。"),
        ("笔记本电脑使用四年后更换。", "笔记本电脑使用六个月后更换。"),
        ("办公室内禁止吸烟。", "办公室内可以吸烟。"),
        ("包裹最重可达2500克。", "包裹最重可达25公斤。"),
    ],
    "青河水电站于2016年11月投产。工程总投资四十五亿元。大坝高132米。电站有四台发电机组。"
    "建设期间搬迁了1.8万名居民。2023年发电量下降了7.5%。水库也用于农田灌溉。": [
        ("The station began operating in November 2016.", "It began operating in May 2016."),
        ("The project cost 4.5 billion yuan.", "The project cost 45 billion yuan."),
        ("The dam is 132 metres high.", "The dam is 132 kilometres high."),
        ("The plant has four generating units.", "The plant has six generating units."),
        ("18,000 residents were relocated.", "1.8 million residents were relocated."),
        ("Power output fell by 7.5% in 2023.", "Power output fell by 7.5% in 2016."),
        ("The reservoir also irrigates farmland.", "The reservoir has dried up completely."),
        ("Total investment was 4,500 million yuan.", "Total investment was $4.5 billion."),
    ],
    "市图书馆藏书三百二十万册。读者每次最多可借十二本书。借期为三十天。逾期每天罚款0.5元。"
    "新馆于二〇二二年四月开放。百分之六十的读者是学生。馆内提供免费无线网络。": [
        ("The library holds 3.2 million books.", "The library holds 32 million books."),
        ("Readers may borrow up to twelve books.", "Readers may borrow up to thirty books."),
        ("The loan period is 30 days.", "The loan period is 12 days."),
        ("The late fine is 0.5 yuan a day.", "The late fine is 5 yuan a day."),
        ("The new building opened in April 2022.", "The new building opened in April 2020."),
        ("Sixty percent of readers are students.", "Sixteen percent of readers are students."),
        ("The library offers free wireless internet.", "The library charges for parking."),
    ],
}

if __name__ == "__main__":
    similarity, counts = CrossLanguageSimilarity(), Counter()
    for text, pairs in CASES.items():
        for pair in pairs:
            for label, sentence in zip(("true", "false"), pair, strict=True):
                report = check_report(f"{sentence}[1]", [Passage("a", text)], "", similarity)
                verdict = report.partition("**[")[2].partition("]")[0] or "supported"
                counts[label, verdict] += 1
                if (label == "true") != (verdict == "supported"):
                    print(f"{label}, but {verdict}: {sentence}")
    for (label, verdict), count in sorted(counts.items()):
        print(f"{label:5} {verdict:11} {count}")
