"""Guard an OpenAI Agents SDK run. Needs `rerail[openai-agents]`."""

from agents import Agent, function_tool

from rerail.client.openai_agents import Rerail


@function_tool
def search(query: str) -> str:
    """Search the knowledge base."""
    return "No results."


def answer(model, question):
    agent = Agent(name="researcher", model=model, tools=[search])
    return Rerail("researcher").run_sync(agent, question, max_turns=50).final_output
