from agents import Agent, Runner, function_tool
from shop import look_up

agent = Agent(name="Shop", instructions="Help.", model="gpt-4o-mini", tools=[function_tool(look_up)])


async def answer(text):
    return (await Runner.run(agent, text)).final_output
