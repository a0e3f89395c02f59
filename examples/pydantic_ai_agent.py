"""Guard a Pydantic AI agent. Needs `rerail[pydantic-ai]`."""

from pydantic_ai import Agent

from rerail.client.pydantic_ai import Rerail


def search(query: str) -> str:
    """Search the knowledge base."""
    return "No results."


def answer(model, question):
    agent = Agent(model, tools=[search], capabilities=[Rerail("researcher")])
    return agent.run_sync(question).output
