from pydantic_ai import Agent, ModelRetry
from shop import look_up as find

agent = Agent("openai:gpt-4o-mini", instructions="Help.")


@agent.tool_plain
def look_up(order: str) -> str:
    """Looks an order up."""
    try:
        return find(order)
    except LookupError as error:
        raise ModelRetry(str(error)) from None


async def answer(text):
    return (await agent.run(text)).output
