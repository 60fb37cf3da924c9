import pytest

from tests.support.bundled import Bundled

CHART = """
import pandas as pd, matplotlib.pyplot as plt
{setting}
pd.DataFrame({{"企业名称": ["甲公司", "乙公司"], "排放量": [-1, 2]}}).plot.bar(x="企业名称")
plt.savefig("chart.png")
"""


@pytest.mark.full
async def test_a_pandas_chart_draws_chinese_or_the_result_says_how(tmp_path):
    shell = Bundled("shell", roots=[tmp_path])
    assert (await shell.data("run_python", code=CHART.format(setting="")))["output"] == ""
    reset = await shell.call("run_python", code=CHART.format(setting="plt.rcdefaults()"))
    advice = reset.content[0].text.partition("style, set ")[2].partition(", and draw")[0]
    mended = CHART.format(setting=f"plt.rcdefaults(); {advice}")
    assert advice and (await shell.data("run_python", code=mended))["output"] == ""
