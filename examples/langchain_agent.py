"""Guard a LangChain agent. Needs `rerail[langchain]`."""

from langchain.agents import create_agent

from rerail.client.langchain import Rerail


def search(query: str) -> str:
    """Search the knowledge base."""
    return "No results."


def answer(model, question):
    agent = create_agent(model, [search], middleware=[Rerail("researcher")])
    return agent.invoke({"messages": [question]})["messages"][-1].text
