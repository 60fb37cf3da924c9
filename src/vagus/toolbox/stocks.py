"""The `stocks` server: daily prices from Alpha Vantage's TIME_SERIES_DAILY."""

from datetime import date
from typing import Annotated

import msgspec
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import CallToolResult
from pydantic import BaseModel, Field

from vagus.toolbox.framework import Server, ServerOptions, reply
from vagus.toolbox.services import Service

MAX_DAYS = 100  # what the service gives a free key


class Options(ServerOptions, frozen=True, kw_only=True):
    api_key: str = ""
    base_url: str = "https://www.alphavantage.co"


class Day(BaseModel):
    date: date
    open: float
    high: float
    low: float
    close: float
    volume: int


class Prices(BaseModel):
    symbol: str
    days: list[Day]
    change_percent: float | None  # from the first close to the last
    high: float
    low: float


class _Bar(msgspec.Struct):
    open: float = msgspec.field(name="1. open")
    high: float = msgspec.field(name="2. high")
    low: float = msgspec.field(name="3. low")
    close: float = msgspec.field(name="4. close")
    volume: int = msgspec.field(name="5. volume")


class _Series(msgspec.Struct):
    """Alpha Vantage's response. A failure also has status 200, and sets one of the text fields."""

    bars: dict[date, _Bar] = msgspec.field(name="Time Series (Daily)", default_factory=dict)
    error: str = msgspec.field(name="Error Message", default="")
    information: str = msgspec.field(name="Information", default="")
    note: str = msgspec.field(name="Note", default="")


def build(options: Options) -> Server:
    server = Server("stocks")
    service = Service("Alpha Vantage", options.base_url)

    @server.reads(outside=True)
    async def prices(
        symbol: Annotated[str, Field(min_length=1, max_length=30)],
        days: Annotated[int, Field(ge=1, le=MAX_DAYS)] = 5,
    ) -> Annotated[CallToolResult, Prices]:
        """Get a stock's daily prices for the last trading days. symbol is a ticker, like AAPL."""
        if not options.api_key:
            raise ToolError(
                'No key is set. The user must put one in this server\'s "apiKey" option. '
                "Keys are free at https://www.alphavantage.co/support/#api-key"
            )
        symbol = symbol.strip().upper()
        query = {"function": "TIME_SERIES_DAILY", "symbol": symbol, "apikey": options.api_key}
        series = await service.get("/query", query, _Series)
        if not series.bars:
            reason = series.information or series.note or f"{series.error} Check the ticker symbol."
            reason = reason.replace(options.api_key, "[key]").strip()
            raise ToolError(f"Alpha Vantage gave no prices for {symbol}: {reason}")
        found = _latest_prices(symbol, series, days)
        return reply(_format_prices(found), found)

    return server


def _latest_prices(symbol: str, series: _Series, count: int) -> Prices:
    days = [
        Day(date=day, **msgspec.structs.asdict(series.bars[day]))
        for day in sorted(series.bars)[-count:]
    ]
    first, last = days[0].close, days[-1].close
    return Prices(
        symbol=symbol,
        days=days,
        change_percent=round((last / first - 1) * 100, 2) if first and len(days) > 1 else None,
        high=max(day.high for day in days),
        low=min(day.low for day in days),
    )


def _format_prices(prices: Prices) -> str:
    first, last = prices.days[0], prices.days[-1]
    lines = ["date,open,high,low,close,volume"]
    lines += [",".join(map(str, day.model_dump().values())) for day in prices.days]
    if prices.change_percent is not None:
        lines.append(
            f"{prices.symbol} closed at {first.close} on {first.date} and {last.close} on "
            f"{last.date}: {prices.change_percent:+}%. High {prices.high}, low {prices.low}."
        )
    return "\n".join([*lines, "Source: Alpha Vantage. Not adjusted for splits or dividends."])
